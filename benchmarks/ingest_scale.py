"""How ingest, a rerun, `info` and opening a corpus grow with the number of images.

    python benchmarks/ingest_scale.py --images 10000 100000
    python benchmarks/ingest_scale.py --images 2000 --side 1040 --engine spark

The images are distinct JPEG files of noise; at --side 1040 each is about a megabyte.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from patchspark.corpus.table import Subset, select
from patchspark.imaging.encode import encode

# The peak is the Python driver's own; on the threads engine that includes the tasks.
MEASURED = """
import re, sys
from patchspark.cli.main import main
status = main(sys.argv[1:])
print(int(re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1]) // 1024)
sys.exit(status)
"""


def make_photos(folder: Path, count: int, side: int) -> None:
    random = np.random.default_rng(0)
    noise = (random.integers(0, 256, (side, side, 3), dtype=np.uint8) for _ in range(16))
    kinds = [encode(pixels, "JPEG", quality=92) for pixels in noise]
    for number in range(count):
        file = folder / f"{number // 1000:03}" / f"{number:07}.jpg"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(kinds[number % len(kinds)] + str(number).encode())


def run(*words: object) -> tuple[float, int, dict]:
    """Seconds for the whole process, its peak megabytes, and its summary."""
    started = time.perf_counter()
    command = [sys.executable, "-c", MEASURED, *map(str, words), "--json"]
    summary, peak = subprocess.check_output(command, text=True).splitlines()
    return time.perf_counter() - started, int(peak), json.loads(summary)


def seconds_to_read_ten(corpus: Path) -> float:
    started = time.perf_counter()
    for partition in select(corpus, Subset(images=10)).partitions(2):
        list(partition.read())
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, nargs="+", default=[10_000, 100_000])
    parser.add_argument("--side", type=int, default=64)
    parser.add_argument("--engine", default="threads")
    arguments = parser.parse_args()
    for count in arguments.images:
        with tempfile.TemporaryDirectory() as scratch:
            photos, corpus = Path(scratch, "photos"), Path(scratch, "corpus")
            make_photos(photos, count, arguments.side)
            ingest = ("ingest", photos, "--corpus", corpus, "--engine", arguments.engine)
            seconds, peak, summary = run(*ingest)
            rerun_seconds, rerun_peak, _ = run(*ingest)
            info_seconds, _, info = run("info", "--corpus", corpus)
            print(
                f"{summary['added']:,} images, {info['bytes'] / 1e6:,.0f} MB:"
                f" ingest {seconds:.1f} s ({seconds / count * 1000:.2f} ms each), driver {peak} MB;"
                f" rerun {rerun_seconds:.1f} s, {rerun_peak} MB; info {info_seconds:.2f} s;"
                f" select and read 10: {seconds_to_read_ten(corpus) * 1000:.0f} ms"
            )


if __name__ == "__main__":
    main()
