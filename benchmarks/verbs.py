"""CPU seconds for every verb, as a command and as a function, on both engines, at three sizes.

    python benchmarks/verbs.py PHOTOS WORK [--verbs VERB...] [--cases CASE...] [--ways WAY...]

PHOTOS holds at least 1,000 JPEG files. The `small` case gives each verb the number of photos in
`verbs`, `tenfold` ten times as many, and `large` one or three of 12 megapixels.

A command is timed as a whole process, with all that it starts. A function is timed inside this
process, which has called it before and, for Spark, holds a session. What a command adds to its
function is a fixed cost, so without --ways only the small case is timed in all four ways.
When timing commands alone, run this twice: the first run may compile kernels.
"""

import argparse
import os
import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil
from harness import collage, command, fitted, ingested, photo_files, print_row, saved, use_one_core
from PIL import Image

import patchspark
from patchspark.engines.start import start_engine

WAYS = ("threads-command", "spark-command", "threads-function", "spark-function")
USUAL_WAYS = {
    "small": WAYS,
    "tenfold": ("threads-command", "spark-function"),
    "large": ("threads-command",),
}
NOISE = 10


class Verb(NamedTuple):
    photos: int
    """In the small case."""
    reads: str | None
    """What it takes by position: `photos`, `noisy` ones, or a `query`."""
    options: dict[str, Any]
    large_photos: int = 3


class Inputs:
    """The folders of one benchmark, each made when it is first needed."""

    def __init__(self, photos: Path, work: Path) -> None:
        self.files, self.work = photo_files(photos), work
        self.output, self.corpus = work / "output", work / "corpus"

    def photos(self, count: int, is_large: bool) -> Path:
        if is_large:
            pictures = (collage(self.files[48 * n :], 8, 6) for n in range(count))
            return saved(self.work / f"large-{count}", pictures)
        folder = self.work / f"photos-{count}"
        if not folder.exists():
            folder.mkdir(parents=True)
            for number, file in enumerate(self.files[:count]):
                shutil.copy(file, folder / f"{number:05}.jpg")
        return folder

    def noisy(self, count: int, is_large: bool) -> Path:
        """A clean photo would be left as it is."""

        def pictures() -> Iterator[Image.Image]:
            for file in sorted(self.photos(count, is_large).iterdir()):
                pixels = np.asarray(Image.open(file) if is_large else fitted(file, 256))
                noise = NOISE * np.random.default_rng(0).standard_normal(pixels.shape, np.float32)
                yield Image.fromarray((pixels + noise).clip(0, 255).astype(np.uint8))

        return saved(self.work / f"noisy-{count}{'-large' * is_large}", pictures())

    def query(self, *unused: object) -> Path:
        return saved(self.work / "query", [fitted(self.files[-1], 256)]) / "00000.jpg"

    def start_afresh(self, photos: Path | None) -> None:
        """No output, and a corpus of the photos that the verb may change."""
        for folder in (self.output, self.corpus):
            shutil.rmtree(folder, ignore_errors=True)
        if photos:
            shutil.copytree(cached_corpus(photos), self.corpus)


cached_corpus = cache(ingested)


def verbs(corpus: Path, output: Path) -> dict[str, Verb]:
    """Options are keywords, from which the flags follow."""
    stored, written = {"corpus": corpus}, {"output": output}
    both, six = stored | written, {"patch_size": 6}
    return {
        "ingest": Verb(100, "photos", {"corpus": output}),
        "info": Verb(100, None, both),
        "export": Verb(100, None, both),
        "remove": Verb(100, None, stored | {"source": "00000.jpg"}),
        "compact": Verb(100, None, stored),
        "repair": Verb(100, None, stored),
        "dedup": Verb(30, None, both),
        "audit": Verb(10, "query", both),
        "search": Verb(10, "query", both),
        "reconstruct": Verb(10, "query", both),
        "study": Verb(5, "query", both | six | {"tiers": [1, 2, 1000]}),
        "benchmark": Verb(1, "query", both | six | {"method": "exact", "sample": 100}, 1),
        "predict": Verb(0, None, six | {"quality": 0.9}, 0),
        "upscale": Verb(1, "noisy", written | {"factor": 2}, 1),
        "denoise": Verb(1, "noisy", written, 1),
        "aspect restore": Verb(2, "photos", written, 1),
        "aspect evaluate": Verb(1, None, both, 1),
        "aspect train": Verb(2, None, both | {"epochs": 1, "held_out": 0}),
    }


def cpu_seconds(action: Callable[[], object], *, watch: bool) -> float:
    """Of this process and those below it. Nobody waits for Spark's workers, so `watch` them."""
    used: dict[int, float] = {}
    done = threading.Event()

    def look() -> float:
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                used[process.pid] = sum(process.cpu_times()[:2])
        return sum(used.values())

    def keep_looking() -> None:
        while watch and not done.wait(0.25):
            look()
        used[0] = -time.thread_time()

    watcher = threading.Thread(target=keep_looking, daemon=True)
    before, own, waited_for = look(), time.process_time(), sum(os.times()[2:4])
    watcher.start()
    action()
    done.set()
    watcher.join()
    own, waited_for = time.process_time() - own + used.pop(0), sum(os.times()[2:4]) - waited_for
    return own + max(look() - before, waited_for)


def prepared(inputs: Inputs, name: str, case: str, way: str, engine: Any) -> Callable[[], object]:
    verb, is_large = verbs(inputs.corpus, inputs.output)[name], case == "large"
    count = count_of(verb, case)
    reads_corpus = inputs.corpus in verb.options.values()
    inputs.start_afresh(inputs.photos(count, is_large) if reads_corpus else None)
    given = [getattr(inputs, verb.reads)(count, is_large)] if verb.reads else []
    if way.endswith("command"):
        flags = [
            f"--{key.replace('_', '-')}={value}"
            for key, values in verb.options.items()
            for value in np.atleast_1d(values)
        ]
        return partial(command, *name.split(), *given, *flags, "--engine", way.split("-")[0])
    function = getattr(patchspark, "_".join(reversed(name.split())))
    return partial(function, *given, **verb.options, **({"engine": engine} if count else {}))


def count_of(verb: Verb, case: str) -> int:
    return {"small": verb.photos, "tenfold": 10 * verb.photos, "large": verb.large_photos}[case]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("work", type=Path)
    names = list(verbs(Path(), Path()))
    parser.add_argument("--verbs", nargs="+", choices=names, default=names, metavar="VERB")
    parser.add_argument("--cases", nargs="+", choices=USUAL_WAYS, default=list(USUAL_WAYS))
    parser.add_argument("--ways", nargs="+", choices=WAYS)
    arguments = parser.parse_args()
    use_one_core()
    inputs = Inputs(arguments.photos, arguments.work.absolute())
    chosen = {name: verbs(Path(), Path())[name] for name in arguments.verbs}
    columns = [(c, way) for c in arguments.cases for way in arguments.ways or USUAL_WAYS[c]]
    seconds = {}
    # Functions come first, as their untimed calls compile the kernels that commands load.
    for way in ("threads-function", "spark-function", "threads-command", "spark-command"):
        if not (cases := [case for case, each in columns if each == way]):
            continue
        with start_engine("spark" if way == "spark-function" else "threads") as engine:
            for name, case in product(chosen, cases):
                if way.endswith("function") and case == cases[0]:
                    prepared(inputs, name, "small", way, engine)()
                action = prepared(inputs, name, case, way, engine)
                seconds[name, case, way] = used = cpu_seconds(action, watch="spark" in way)
                print(f"{name}, {case}, {way}: {used:.2f} s", file=sys.stderr)
    print_row("Verb", "Photos", *(f"{c}, {w.replace('-', ' ')}" for c, w in columns), header=True)
    for name, verb in chosen.items():
        counts = ", ".join(f"{count_of(verb, case):,}" for case in arguments.cases)
        print_row(f"`{name}`", counts, *(f"{seconds[name, *each]:.1f}" for each in columns))


if __name__ == "__main__":
    main()
