"""The figures in docs/cluster.md.

    python benchmarks/cluster.py engines|cores|setup|reduce|rates [--work DIR]

It needs two idle cores, and PATCHSPARK_DATA for the photos.
"""

import argparse
import os
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from harness import command, photo_files
from PIL import Image

import patchspark
from patchspark.core.search.matches import Matches
from patchspark.engines.start import start_engine

ROOT = Path(__file__).parents[1]
THREADS, SPARK = ("--engine=threads", "--workers=2"), ("--engine=spark", "--workers=2")


def data() -> Path:
    if "PATCHSPARK_DATA" not in os.environ:
        sys.exit("PATCHSPARK_DATA does not name the folder of public test photos")
    return Path(os.environ["PATCHSPARK_DATA"])


def photos(work: Path) -> Path:
    corpus = work / "photos"
    if not corpus.exists():
        sources = [data() / "imagenet1000", data() / "bsds500"]
        patchspark.ingest(sources, corpus=corpus, engine="threads")
    return corpus


def search(corpus: Path, queries: int, *options: str) -> tuple[dict, float]:
    """The summary of a whole process, and its wall time."""
    images = photo_files(data() / "voc100")[:4]
    with tempfile.TemporaryDirectory() as output:
        words = [*images, "--corpus", corpus, "--output", output, f"--sample={queries // 4}"]
        timing = command("search", *words, *options)
    return timing.summary, timing.seconds


def engines(work: Path, queries: int) -> None:
    """Spark against threads, and `--estimate` against the search that it predicts."""
    corpus = photos(work)
    search(corpus, 4, *THREADS, "--images=2")  # Compiles.
    start_up = [search(corpus, 4, *engine, "--images=2")[1] for engine in (THREADS, SPARK)]
    estimate, cost = search(corpus, queries, *THREADS, "--estimate")
    summary, threads = search(corpus, queries, *THREADS)
    predicted, taken = estimate["wall_seconds"], summary["seconds"]["total"]
    print(f"estimate {predicted:.1f} s (made in {cost:.0f} s), search {taken:.1f} s", flush=True)
    spark, extra = search(corpus, queries, *SPARK)[1], start_up[1] - start_up[0]
    print(f"threads {threads:.1f} s, Spark {spark:.1f} s, of which start-up {extra:.1f} s")
    print(f"Spark without its start-up: {(spark - extra) / threads:.2f} times threads")


def cores(work: Path, queries: int) -> None:
    corpus, common = photos(work), ("--engine=threads", "--images=500")
    search(corpus, 4, *THREADS, "--images=2")
    one, two = (search(corpus, queries, *common, f"--workers={n}")[1] for n in (1, 2))
    print(f"one core {one:.1f} s, two {two:.1f} s: {one / two:.2f} times")


def setup(work: Path, queries: int) -> None:
    """TS, as a corpus of tiny images grows."""
    random = np.random.default_rng(0)
    for count in (100, 1000, 10_000):
        corpus = work / f"tiny-{count}"
        if not corpus.exists():
            with tempfile.TemporaryDirectory() as folder:
                for number in range(count):
                    pixels = random.integers(0, 256, (8, 8, 3), np.uint8)
                    Image.fromarray(pixels).save(f"{folder}/{number}.bmp")
                patchspark.ingest(folder, corpus=corpus, engine="threads")
        summary, _ = search(corpus, 4, *THREADS)
        print(f"{count:,} images: setup {summary['seconds']['setup']:.3f} s", flush=True)


def reduce(work: Path, queries: int) -> None:
    """4,096 tables of 0.4 MB, which a driver that collected them could not hold in 1 GB."""

    def table(part: int, advance: object) -> Matches:
        distances = np.sort(np.random.default_rng(part).random((256, 100)), axis=1)
        return Matches(distances, part * 100 + np.tile(np.arange(100), (256, 1)))

    started = time.perf_counter()
    with start_engine(patchspark.EngineOptions(engine="spark", workers=2)) as engine:
        merged = engine.reduce(table, range(4096), Matches.merge, lambda amount: None)
        status = Path(f"/proc/{engine.session.sparkContext._gateway.proc.pid}/status").read_text()
    java = int(status.split("VmHWM:")[1].split()[0]) / 1000
    python = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    assert len(np.unique(merged.places // 100)) > 4000
    print(f"peak Python {python:.0f} MB, JVM {java:.0f} MB, {time.perf_counter() - started:.0f} s")


def rates(work: Path, queries: int) -> None:
    """Core-seconds for a megapixel with the paper's 1,216 query patches."""
    paper = ("--config", str(ROOT / "conf" / "paper.toml"), "--images=60")
    for name, options in (("exact", ()), ("conf/paper.toml", paper)):
        search(photos(work), 4, *THREADS, *options, "--images=2")
        summary, _ = search(photos(work), 1216, *THREADS, *options)
        rate = 2 * summary["seconds"]["map"] / summary["patches_searched"] * 1e6
        print(f"{name}: {rate:.3f} core-seconds for a million patches", flush=True)


if __name__ == "__main__":
    measures = {measure.__name__: measure for measure in (engines, cores, setup, reduce, rates)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("--work", type=Path, default=ROOT / "build" / "cluster-benchmark")
    parser.add_argument("--queries", type=int, default=8192, help="for engines and cores")
    arguments = parser.parse_args()
    measures[arguments.measure](arguments.work, arguments.queries)
