"""Seconds for every verb, through the command line and the API, on both engines.

    python benchmarks/verbs.py PHOTOS WORK [--images 10 100] [--only VERB...] [--engines threads]

A command is timed as a whole process. A function is timed inside this one, which has already
imported everything and, for Spark, holds a session.
"""

import argparse
import shutil
import time
from collections.abc import Callable
from pathlib import Path

from harness import command, fitted, ingested, photo_files, print_row, saved, timed

import patchspark as ps
from patchspark.engines.start import start_engine

Call = Callable[[object], object]


def verbs(photos: Path, query: Path, corpus: Path, out: Path) -> dict[str, tuple[list, Call]]:
    """By verb: its command's words, and the same as a call that takes an engine."""
    scratch = out.with_name("scratch-corpus")
    where, given = ["--corpus", corpus, "--output", out], {"corpus": corpus, "output": out}

    def plain(function: Callable, *inputs: Path, **more: object) -> Call:
        return lambda engine: function(*inputs, **given, **more, engine=engine)

    plan = ps.StudyOptions(patch_sizes=(6,), tiers=(1, 3, 10))
    protocol = ps.BenchmarkOptions(patch_sizes=(6,), methods=("exact",), sample=100, images=10)
    return {
        "ingest": (
            [photos, "--corpus", out],
            lambda engine: ps.ingest(photos, corpus=out, engine=engine),
        ),
        "info": (where, plain(ps.info)),
        "export": (where, plain(ps.export)),
        "remove": (
            ["--corpus", scratch, "--source", "00000.jpg"],
            lambda engine: ps.remove(corpus=scratch, source="00000.jpg", engine=engine),
        ),
        "compact": (
            ["--corpus", scratch],
            lambda engine: ps.compact(corpus=scratch, engine=engine),
        ),
        "search": ([query, *where], plain(ps.search, query)),
        "reconstruct": ([query, *where], plain(ps.reconstruct, query)),
        "benchmark": (
            [
                query,
                *where,
                "--patch-size",
                6,
                "--method",
                "exact",
                "--sample",
                100,
                "--images",
                10,
            ],
            plain(ps.benchmark, query, protocol=protocol),
        ),
        "study": (
            [query, *where, "--patch-size", 6, "--tiers", 1, 3, 10],
            plain(ps.study, query, plan=plan),
        ),
        "predict": (
            ["--patch-size", 6, "--quality", 0.9],
            lambda engine: ps.predict(patch_size=6, quality=0.9),
        ),
        "audit": ([query, *where], plain(ps.audit, query)),
        "upscale": ([query, *where, "--factor", 2], plain(ps.upscale, query, factor=2)),
        "denoise": ([query, *where, "--noise", 20], plain(ps.denoise, query, noise=20)),
        "aspect train": (
            [*where, "--epochs", 1],
            plain(ps.train_aspect, options=ps.AspectTraining(epochs=1)),
        ),
        "aspect evaluate": (where, plain(ps.evaluate_aspect)),
        "aspect restore": (
            [photos, "--output", out],
            lambda engine: ps.restore_aspect(photos, output=out, engine=engine),
        ),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--images", type=int, nargs="+", default=[10, 100])
    parser.add_argument("--only", nargs="+", metavar="VERB")
    parser.add_argument("--engines", nargs="+", default=["threads", "spark"])
    arguments = parser.parse_args()
    files, out = photo_files(arguments.photos), arguments.work / "output"
    query = saved(arguments.work / "one-query", [fitted(files[-1], 256)]) / "00000.jpg"
    print(f"--help: {timed(['-m', 'patchspark', '--help']).seconds:.2f} s\n")
    print_row("Verb", "Images", "Engine", "Command, s", "Function, s", header=True)

    def start_afresh(corpus: Path) -> None:
        for folder in (out, out.with_name("scratch-corpus")):
            shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(corpus, out.with_name("scratch-corpus"))

    for name in arguments.engines:
        with start_engine(name) as engine:
            ps.demo(out, overwrite=True, engine=engine)  # Loads the kernels and starts the workers.
            for count in arguments.images:
                photos = saved(arguments.work / f"photos-{count}", map(fitted, files[:count]))
                corpus = ingested(photos)
                for verb, (words, call) in verbs(photos, query, corpus, out).items():
                    if verb not in (arguments.only or [verb]):
                        continue
                    start_afresh(corpus)
                    started = time.perf_counter()
                    call(engine)
                    inside = time.perf_counter() - started
                    start_afresh(corpus)
                    whole = command(*verb.split(), *words, "--engine", name).seconds
                    print_row(verb, count, name, f"{whole:.1f}", f"{inside:.1f}")


if __name__ == "__main__":
    main()
