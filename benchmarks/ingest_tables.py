"""Ingest from Parquet beside ingest of the same photos as files.

    python benchmarks/ingest_tables.py PHOTO_FOLDER

Each photo has its number appended, so that nothing is a duplicate. Times are of the whole
process, the least of several runs that take turns.
"""

import argparse
import json
import shutil
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from ingest_urls import timed


def write_sources(scratch: Path, photos: list[bytes], count: int) -> dict[str, Path]:
    rows = [
        {"bytes": photos[number % len(photos)] + b"%d" % number, "path": f"{number:06}.jpg"}
        for number in range(count)
    ]
    (scratch / "files").mkdir()
    for row in rows:
        (scratch / "files" / row["path"]).write_bytes(row["bytes"])
    table = pa.table({"image": rows, "label": range(count)})
    pq.write_table(table, scratch / "groups.parquet", row_group_size=100)
    pq.write_table(table, scratch / "whole.parquet")
    return {
        "files": scratch / "files",
        "Parquet, row groups of 100": scratch / "groups.parquet",
        "Parquet, one row group": scratch / "whole.parquet",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--images", type=int, default=5000)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--engine", default="threads")
    arguments = parser.parse_args()

    files = sorted(f for f in arguments.photos.rglob("*") if f.suffix.lower() in (".jpg", ".jpeg"))
    times = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        corpus = Path(folder, "corpus")
        sources = write_sources(Path(folder), [f.read_bytes() for f in files], arguments.images)
        for name, source in [*sources.items()] * arguments.runs:
            command = [sys.executable, "-m", "patchspark", "ingest", source, "--corpus", corpus]
            seconds, cpu, printed = timed([*command, "--json", "--engine", arguments.engine])
            if json.loads(printed)["added"] != arguments.images:
                sys.exit(f"{name}: {printed}")
            times[name].append((seconds, cpu))
            shutil.rmtree(corpus)
    for name, runs in times.items():
        seconds, cpu = map(min, zip(*runs, strict=True))
        print(f"{name:28} {seconds:5.2f} s ({cpu:5.2f} CPU s)")


if __name__ == "__main__":
    main()
