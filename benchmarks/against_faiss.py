"""Exact search beside FAISS flat, on one core.

    python benchmarks/against_faiss.py PHOTOS WORK [--only NAME...] [--avx2]

PHOTOS is a folder of at least 420 JPEG photos. We are timed as a whole process, with a warm compile
cache, report and all. FAISS is timed twice over: its search alone, and with decoding and cutting
the patches. Its time is linear in the patches, so where a row says so it searched only the first
images and its time was scaled. Where it searched them all, the distances are compared.
Both sides are timed by the CPU time that they use, which other work disturbs less than wall time.
Each figure is the median of three runs.
"""

import argparse
import os
from dataclasses import dataclass, field, replace
from functools import partial
from operator import attrgetter
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from faiss_flat import best_kernel, flat_search
from harness import (
    SIDE,
    collage,
    command,
    fitted,
    ingested,
    noise,
    photo_files,
    print_row,
    saved,
    screenshot,
    use_one_core,
)

from patchspark import QueryOptions, SearchOptions
from patchspark.core.reconstruct.mosaic import covering_corners
from patchspark.core.search.queries import NO_IMAGE, chosen_corners, query_blocks, read_query
from patchspark.imaging.inputs import list_inputs

QUERY_IMAGES, RUNS = 4, 3


@dataclass(frozen=True)
class Workload:
    name: str
    corpus: str = "photos-100"
    queries: int | None = 1216
    """None for a reconstruction."""
    settings: dict = field(default_factory=dict)
    faiss_images: int | None = 10


WORKLOADS = [
    Workload("6x6", "photos-400", faiss_images=None),
    Workload("12x12", "photos-400", settings={"patch_size": 12}, faiss_images=24),
    Workload("reconstruct-4x4", "photos-400", None, {"patch_size": 4, "k": 1}, 6),
    Workload("reconstruct-8x8", "photos-400", None, {"patch_size": 8, "k": 1}, 10),
    Workload("adaptive-lsh", settings={"method": "adaptive-lsh"}, faiss_images=20),
    Workload("1-query", queries=1, faiss_images=None),
    Workload("1-query-400", "photos-400", queries=1, faiss_images=None),
    Workload("k-1000", settings={"k": 1000}),
    Workload("3x3", settings={"patch_size": 3}),
    Workload("32x32", "photos-20", settings={"patch_size": 32}, faiss_images=1),
    Workload("rgb", settings={"feature": "rgb"}),
    Workload("gray", settings={"feature": "gray"}),
    Workload("normalized", settings={"feature": "normalized"}),
    Workload("screenshots", "screenshots-40"),
    Workload("noise", "noise-20"),
    Workload("1-megapixel", "medium-20", faiss_images=2),
    Workload("12-megapixels", "large-1", faiss_images=None),
    # Last, since a later command would inherit this process's peak memory.
    Workload("100000-queries", "photos-20", 100_000, {"k": 10}, 1),
]


def prepare(name: str, photos: list[Path], work: Path) -> tuple[Path, Path]:
    """A folder of corpus images, and one of query images of the same kind."""
    kind, count = name.split("-")[0], int(name.split("-")[1])
    if kind in ("screenshots", "noise"):
        make = screenshot if kind == "screenshots" else noise
        queries = saved(work / f"{kind}-queries", map(make, range(QUERY_IMAGES)), ".png")
        return saved(work / name, map(make, range(100, 100 + count)), ".png"), queries
    squares = (fitted(file).resize((SIDE, SIDE)) for file in photos[-QUERY_IMAGES:])
    queries = saved(work / "photo-queries", squares)
    if kind == "photos":
        return saved(work / name, map(fitted, photos[:count])), queries
    across, down = (8, 6) if kind == "large" else (2, 2)
    collages = (collage(photos[n * across * down :], across, down) for n in range(count))
    return saved(work / name, collages), queries


def compare(workload: Workload, photos: list[Path], work: Path, kernel: str) -> None:
    folder, query_folder = prepare(workload.corpus, photos, work)
    options, queries = SearchOptions(**workload.settings), sorted(query_folder.iterdir())
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in workload.settings.items()]
    flags = [flag.replace("--k=", "-k") for flag in flags]
    if workload.queries is None:
        queries, choose = queries[:1], partial(covering_corners, options.patch_size)
        words = ["reconstruct", *queries, *(flag for flag in flags if flag != "-k1")]
    else:
        queries = queries[: workload.queries]
        sample = workload.queries // len(queries)
        choose = partial(chosen_corners, QueryOptions(sample=sample), options)
        words = ["search", *queries, "--sample", sample, *flags]
    words += ["--corpus", ingested(folder), "--engine", "threads", "--workers", 1]
    words += ["--device", "cpu"]
    words += ["--output", work / "output", "--overwrite"]
    # Fills the compile cache. Which kernels run depends on the number of queries.
    command(*words, "--images", 3)
    ours = sorted((command(*words) for _ in range(RUNS)), key=attrgetter("cpu_seconds"))[RUNS // 2]

    images = [read_query(image, options, choose) for image in list_inputs(queries)]
    blocks = query_blocks(images, options, options.k, [NO_IMAGE] * len(images))
    vectors = np.concatenate([block.vectors for block in blocks])
    files = sorted(folder.iterdir())[: workload.faiss_images]
    runs = [flat_search(files, vectors, options, kernel, work / "faiss-job") for _ in range(RUNS)]
    peer, distances = sorted(runs, key=lambda run: run[0]["search"])[RUNS // 2]
    scale = ours.summary["patches_searched"] / peer["patches"]
    note = f"FAISS scaled from {len(files)} images"
    if scale == 1:
        found = pq.read_table(work / "output" / "matches.parquet")["distance"].to_numpy()
        note = f"distances differ by at most {np.abs(found - distances.ravel()).max():.0e}"
    print_row(
        workload.name,
        workload.corpus,
        f"{ours.cpu_seconds:.1f}",
        f"{ours.peak_megabytes:.0f}",
        f"{peer['search'] * scale:.1f}",
        f"{peer['search'] * scale / ours.cpu_seconds:.1f}x",
        f"{peer['total'] * scale / ours.cpu_seconds:.1f}x",
        note,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--only", nargs="+", choices=[workload.name for workload in WORKLOADS])
    parser.add_argument("--avx2", action="store_true", help="hold both sides to AVX2")
    parser.add_argument("--faiss-images", type=int, help="how many images FAISS searches")
    arguments = parser.parse_args()
    photos = photo_files(arguments.photos)
    use_one_core()
    if arguments.avx2:
        features = "+avx2,+fma,+bmi,+bmi2,+popcnt"
        os.environ.update(NUMBA_CPU_NAME="haswell", NUMBA_CPU_FEATURES=features)
        os.environ.update(FAISS_SIMD_LEVEL="AVX2")
    kernel = "Haswell" if arguments.avx2 else best_kernel()
    print(f"FAISS runs on OpenBLAS's {kernel or 'default'} kernel.\n")
    columns = ["Work", "Corpus", "Ours, s", "Peak MB", "FAISS search, s", "Ratio"]
    print_row(*columns, "With its extraction", "Note", header=True)
    for workload in WORKLOADS:
        if workload.name in (arguments.only or [workload.name]):
            if arguments.faiss_images:
                workload = replace(workload, faiss_images=arguments.faiss_images)
            compare(workload, photos, arguments.work, kernel)


if __name__ == "__main__":
    main()
