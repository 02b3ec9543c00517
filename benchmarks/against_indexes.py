"""Approximate search: `--eps` and adaptive LSH beside FAISS's indexes, on one core.

    python benchmarks/against_indexes.py PHOTOS WORK [--images 8] [--plot FILE]

Every time is measured inside the process, and covers decoding and, for FAISS, cutting the patches
and building the index. Accuracy is the share of returned matches within the true k-th distance.
"""

import argparse
import os
import sys
import time
from pathlib import Path

import faiss
import numpy as np
from against_faiss import prepare
from faiss_flat import best_kernel, environment_for, patch_batches
from harness import ingested, photo_files, print_row, use_one_core

import patchspark
from patchspark import EngineOptions, SearchOptions
from patchspark.core.search.features import cut_patches
from patchspark.reports.plots import figure_png, new_figure

K, QUERIES_PER_IMAGE = 100, 304
OURS = {
    "exact, --eps": [{"eps": eps} for eps in (0, 0.1, 0.2, 0.4, 1)],
    "adaptive-lsh": [{"method": "adaptive-lsh", "budget": budget} for budget in (200, None, 4000)],
}
INDEXES = {
    "IVF1024,Flat": ["nprobe=2", "nprobe=8", "nprobe=32"],
    "IVF1024,PQ54x4fs": ["nprobe=8", "nprobe=32"],
    "HNSW16": ["efSearch=100", "efSearch=400"],
}
Point = tuple[float, float]


def query_patches(folder: Path) -> np.ndarray:
    corners = np.random.default_rng(0).integers(0, 500, (2, QUERIES_PER_IMAGE))
    planes = (patchspark.feature_planes(file) for file in sorted(folder.iterdir()))
    return np.concatenate([cut_patches(image, *corners, 6) for image in planes])


def ours(patches: np.ndarray, corpus: Path, settings: dict) -> tuple[float, np.ndarray]:
    """Seconds, and distances by query and rank."""
    started = time.perf_counter()
    found = patchspark.search_patches(
        patches,
        corpus=corpus,
        feature="highband",
        options=SearchOptions(k=K, **settings),
        engine=EngineOptions(engine="threads", workers=1),
    )
    seconds, distances = time.perf_counter() - started, np.full((len(patches), K), np.inf)
    distances[found["query"].to_numpy(), found["rank"].to_numpy()] = found["distance"].to_numpy()
    return seconds, distances


def accuracy(distances: np.ndarray, truth: np.ndarray) -> float:
    return float((distances <= truth[:, -1:] + 1e-6).mean())


def index_points(
    name: str, files: list[Path], queries: np.ndarray, truth: np.ndarray, exact_seconds: float
) -> list[Point]:
    started = time.perf_counter()
    patches = np.concatenate([batch.copy() for batch in patch_batches(files, SearchOptions())])
    index = faiss.index_factory(patches.shape[1], name)
    index.train(patches[:: len(patches) // 40_000 | 1].copy())
    index.add(patches)
    building, points = time.perf_counter() - started, []
    size = len(faiss.serialize_index(index)) / len(patches)
    for setting in INDEXES[name]:
        faiss.ParameterSpace().set_index_parameters(index, setting)
        started = time.perf_counter()
        labels = index.search(queries, K)[1]
        searching = time.perf_counter() - started
        distances = np.linalg.norm(patches[labels] - queries[:, None], axis=2)
        share = accuracy(np.where(labels < 0, np.inf, distances), truth)
        saving = exact_seconds - searching
        batches = f"{np.ceil(building / saving):.0f}" if saving > 0 else "never"
        row = (f"{share:.1%}", f"{building:.1f}", f"{searching:.2f}", f"{size:.0f}", batches)
        print_row(f"FAISS {name}, {setting}", *row)
        points.append((building + searching, share))
    return points


def plot(curves: dict[str, list[Point]], file: Path) -> None:
    with new_figure(7, 3.6) as figure:
        axes = figure.subplots()
        for name, points in curves.items():
            seconds, shares = np.transpose(points)
            axes.semilogx(seconds, 100 * shares, "o-", label=name)
        axes.set(xlabel="Seconds for one batch, building included", ylabel="Match accuracy, %")
        figure.legend(loc="outside right center")
        file.write_bytes(figure_png(figure))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--images", type=int, default=8)
    parser.add_argument("--plot", type=Path)
    arguments = parser.parse_args()
    use_one_core()
    if "FAISS_KERNEL_CHOSEN" not in os.environ:  # OpenBLAS has already loaded, so start again.
        chosen = environment_for(best_kernel()) | {"FAISS_KERNEL_CHOSEN": "1"}
        os.execve(sys.executable, [sys.executable, *sys.argv], chosen)
    photos = photo_files(arguments.photos)
    folder, query_folder = prepare(f"photos-{arguments.images}", photos, arguments.work)
    corpus, patches = ingested(folder), query_patches(query_folder)
    ours(patches[:1], corpus, {"method": "adaptive-lsh"})  # Loads the kernels.
    truth = ours(patches, corpus, {})[1]
    columns = ["Method", "Accuracy", "Build, s", "Search, s", "Index bytes a patch"]
    print_row(*columns, "Batches to beat exact", header=True)
    curves: dict[str, list[Point]] = {}
    for name, sweep in OURS.items():
        for settings in sweep:
            seconds, distances = ours(patches, corpus, settings)
            share = accuracy(distances, truth)
            curves.setdefault(name, []).append((seconds, share))
            value = settings.get("eps", f"budget {settings.get('budget') or 'default'}")
            print_row(f"{name} {value}", f"{share:.1%}", "", f"{seconds:.2f}", "", "")
    files, queries = sorted(folder.iterdir()), patches.reshape(len(patches), -1)
    for name in INDEXES:
        exact_seconds = curves["exact, --eps"][0][0]
        curves[f"FAISS {name}"] = index_points(name, files, queries, truth, exact_seconds)
    if arguments.plot:
        plot(curves, arguments.plot)


if __name__ == "__main__":
    main()
