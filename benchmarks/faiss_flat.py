"""The peer: FAISS's flat search on one thread, over the same patches as patchspark.

It runs in a process of its own, because OpenBLAS picks its kernel as it loads.
"""

import json
import os
import pickle
import sys
import time
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np
from harness import timed
from numpy.lib.stride_tricks import sliding_window_view

import patchspark
from patchspark.core.search.features import Feature

_BATCH_BYTES = 1 << 28
"""Large batches spare FAISS most of the work on its heaps."""

_KERNELS = {"SkylakeX": "avx512vl", "Haswell": "avx2", "": ""}


def environment_for(kernel: str) -> dict[str, str]:
    others = {name: value for name, value in os.environ.items() if "OPENBLAS" not in name}
    return others | {"OMP_NUM_THREADS": "1"} | ({"OPENBLAS_CORETYPE": kernel} if kernel else {})


@cache
def best_kernel() -> str:
    """The fastest OpenBLAS kernel that this CPU can run, by trial."""
    flags = Path("/proc/cpuinfo").read_text()
    usable = [kernel for kernel, flag in _KERNELS.items() if flag in flags]
    return min(usable, key=lambda name: float(timed([__file__], environment_for(name)).output))


def patch_batches(files: list[Path], options: patchspark.SearchOptions) -> Iterator[np.ndarray]:
    """Matrices of patches, in one buffer that is filled again and again."""
    size, feature, buffer, used = options.patch_size, Feature.of(options), None, 0
    for file in files:
        planes = patchspark.feature_planes(file, options)
        dimensions = size * size * planes.shape[2]
        if buffer is None:
            buffer = np.empty((_BATCH_BYTES // (4 * dimensions), dimensions), np.float32)
        for row in sliding_window_view(planes, (size, size, planes.shape[2])):
            if used + len(row) > len(buffer):
                yield buffer[:used]
                used = 0
            patches = feature.vectors(row) if feature.normalized else row
            buffer[used : used + len(row)].reshape(patches.shape)[:] = patches
            used += len(row)
    yield buffer[:used]


def flat_search(
    files: list[Path], queries: np.ndarray, options: patchspark.SearchOptions, kernel: str, at: Path
) -> tuple[dict[str, float], np.ndarray]:
    """The `patches` searched, the seconds for `search` alone and in `total`; and the distances."""
    at.write_bytes(pickle.dumps((files, queries, options)))
    figures = timed([__file__, at], environment_for(kernel)).summary
    return figures, np.load(at.with_suffix(".npy"))


def _search(job: Path) -> None:
    import faiss

    files, queries, options = pickle.loads(job.read_bytes())
    patchspark.feature_planes(np.zeros((8, 8, 3), np.uint8), options)  # Loads our kernels.
    _tune(queries, next(patch_batches(files[:1], options)), options.k)
    best = faiss.ResultHeap(len(queries), options.k)
    patches, searching, started = 0, 0.0, time.process_time()
    for batch in patch_batches(files, options):
        before = time.process_time()
        found = faiss.knn(queries, batch, options.k)
        searching += time.process_time() - before
        best.add_result(*found)
        patches += len(batch)
    best.finalize()
    total = time.process_time() - started
    np.save(job.with_suffix(".npy"), np.sqrt(best.D.clip(0)))
    print(json.dumps({"patches": patches, "search": searching, "total": total}))


def _tune(queries: np.ndarray, patches: np.ndarray, k: int) -> None:
    """Leave FAISS on the fastest of its two code paths and a few block sizes."""
    import faiss

    sample = patches[: max(4096, 2_000_000_000 // queries.size)]

    def seconds(settings: tuple[int, int]) -> float:
        threshold, block = settings
        faiss.cvar.distance_compute_blas_threshold = threshold
        faiss.cvar.distance_compute_blas_database_bs = block
        started = time.process_time()
        faiss.knn(queries, sample, k)
        return time.process_time() - started

    seconds(min([(0, 256), (0, 1024), (0, 4096), (2**30, 1024)], key=seconds))


def _trial() -> None:
    import faiss

    points = np.random.default_rng(0).random((50_000, 108), np.float32)
    started = time.process_time()
    faiss.knn(points[:1216], points, 100)
    print(time.process_time() - started)


if __name__ == "__main__":
    _search(Path(sys.argv[1])) if sys.argv[1:] else _trial()
