"""Exact search on a GPU, from JPEG bytes, beside torch's matmul and topk and beside the CPU.

    python benchmarks/gpu.py PHOTOS [--megapixels 500] [--patch-size 6] [--feature highband]

PHOTOS is a folder of JPEG photos. They are held in memory, and flipped and turned into new JPEG
files until there are enough. Times are inside the process, after a warm-up, on every core. The
GPU's matches must equal the CPU's bit for bit. Torch's time is linear in the patches, so it
searches only the first images, whose planes it is handed for free. Without a card,
`TRITON_INTERPRET=1` and `--side 40 --megapixels 0.005 --queries 32 -k 3` check the script.
"""

import argparse
import io
import itertools
import os
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import reduce
from pathlib import Path

import numpy as np
import torch
from harness import SIDE, fitted, photo_files, print_row
from PIL import Image
from threadpoolctl import threadpool_limits

from patchspark.core.search.features import Feature
from patchspark.core.search.fold import SearchFold
from patchspark.core.search.found import Found
from patchspark.core.search.queries import Queries
from patchspark.corpus.reader import ImageRecord
from patchspark.options.search import FEATURES, SearchOptions

QUERY_IMAGES, PEER_IMAGES = 4, 24
WORKERS = len(os.sched_getaffinity(0))


def stored(files: list[Path], side: int, megapixels: float) -> list[ImageRecord]:
    def record(number: int, variant: tuple[Image.Transpose | None, Path]) -> ImageRecord:
        turn, file = variant
        image, content = fitted(file, side), io.BytesIO()
        image = image if turn is None else image.transpose(turn)
        image.save(content, "JPEG", quality=90)
        return ImageRecord(number, "", file.name, *image.size, content.getvalue())

    count = max(1, round(megapixels * 1e6 / (0.75 * side**2)))
    variants = itertools.product([None, *Image.Transpose], files)
    with ThreadPoolExecutor(WORKERS) as pool:
        return list(pool.map(record, range(count), itertools.islice(variants, count)))


def query_vectors(files: list[Path], side: int, count: int, options: SearchOptions) -> np.ndarray:
    feature, size, random = Feature.of(options), options.patch_size, np.random.default_rng(0)
    patches = []
    for pixels in (np.asarray(fitted(file, side)) for file in files):
        corners = (
            random.integers(n - size + 1, size=count // len(files)) for n in pixels.shape[:2]
        )
        patches.append(feature.patches(pixels, *corners, size))
    return feature.vectors(np.concatenate(patches))


def search(
    images: list[ImageRecord], vectors: np.ndarray, options: SearchOptions
) -> tuple[Found, float]:
    """The product's fold, with a part for each core, and its seconds."""
    fold = SearchFold(Queries.of_vectors(vectors), options, options.k)
    parts = [images[first::WORKERS] for first in range(min(WORKERS, len(images)))]
    started = time.perf_counter()
    with threadpool_limits(1), ThreadPoolExecutor(WORKERS) as pool:
        found = pool.map(lambda part: fold.finish(reduce(fold.add, part, fold.start(None))), parts)
        return reduce(fold.merge, found), time.perf_counter() - started


def flat_search(
    images: list[ImageRecord], vectors: np.ndarray, options: SearchOptions, device: str
) -> tuple[np.ndarray, float]:
    """The peer, in float32: its distances and its seconds."""
    feature, size = Feature.of(options), options.patch_size
    planes = [torch.tensor(feature.planes(image.pixels()), device=device) for image in images]
    queries, best = torch.tensor(vectors, device=device), []
    started = time.perf_counter()
    for image in planes:
        patches = image.unfold(0, size, 1).unfold(1, size, 1).permute(0, 1, 3, 4, 2)
        for block in patches.reshape(-1, vectors.shape[1]).split((1 << 29) // len(vectors)):
            if floor := feature.floor(vectors.shape[1]):
                block = block / block.norm(dim=1, keepdim=True).clamp(min=floor)
            scores = torch.addmm(block.square().sum(1), queries, block.T, alpha=-2)
            best.append(scores.topk(min(options.k, len(block)), largest=False, sorted=False).values)
    squares = torch.cat(best, 1).topk(options.k, largest=False).values
    distances = (squares + queries.square().sum(1, keepdim=True)).clamp(min=0).sqrt().cpu().numpy()
    return distances, time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--megapixels", type=float, default=500)
    parser.add_argument("--side", type=int, default=SIDE, help="of each photo, the longer")
    parser.add_argument("--queries", type=int, default=1216)
    parser.add_argument("--patch-size", type=int, default=6)
    parser.add_argument("--feature", choices=FEATURES, default="highband")
    parser.add_argument("-k", type=int, default=100)
    given = parser.parse_args()
    on_cpu = SearchOptions(
        patch_size=given.patch_size, feature=given.feature, k=given.k, device="cpu"
    )
    on_gpu, files = replace(on_cpu, device="cuda"), photo_files(given.photos)
    vectors = query_vectors(files[:QUERY_IMAGES], given.side, given.queries, on_cpu)
    images = stored(files[QUERY_IMAGES:], given.side, given.megapixels)
    few, device = images[:PEER_IMAGES], "cuda" if torch.cuda.is_available() else "cpu"

    # Each side's first run warms it up.
    sample, _ = search(few, vectors, on_gpu)
    ours, our_seconds = search(images, vectors, on_gpu)
    search(few, vectors, on_cpu)
    plain, cpu_seconds = search(images, vectors, on_cpu)
    flat_search(few, vectors, on_cpu, device)
    distances, peer_seconds = flat_search(few, vectors, on_cpu, device)

    patches = ours.tally.patches
    card = torch.cuda.get_device_name() if device == "cuda" else "No card: the times mean nothing"
    print(f"{card}; {WORKERS} cores; {patches:,} patches of {len(images):,} images.\n")
    print_row("Search", "ns a patch", "Times the GPU's", header=True)
    for name, rate in [
        ("GPU", our_seconds / patches),
        ("CPU", cpu_seconds / patches),
        (f"torch matmul and topk, {len(few)} images", peer_seconds / sample.tally.patches),
    ]:
        print_row(name, f"{rate * 1e9:.2f}", f"{rate * patches / our_seconds:.1f}")
    error = np.abs(distances - sample.matches.distances).max()
    print(f"\nTorch's distances differ from ours by at most {error:.0e}.")
    if not all(map(np.array_equal, ours.matches.table, plain.matches.table)):
        raise SystemExit("The GPU's matches DIFFER from the CPU's.")
    print("The GPU's matches equal the CPU's, bit for bit.")


if __name__ == "__main__":
    main()
