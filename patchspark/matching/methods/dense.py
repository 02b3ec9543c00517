"""For the methods that hand patches to a library as rows of a matrix."""

import numpy as np

from patchspark.matching.features import Feature, cut_patches
from patchspark.matching.kernels.distance import DROPPED, Tile, all_positions, drop_repeats
from patchspark.matching.kernels.system import scattered


def contenders(tile: Tile, k: int) -> np.ndarray:
    """The positions, in scattered order, less those that k equal patches keep out of any top k."""
    order = all_positions(tile)
    samples = tile.planes.view(np.int32).sum(axis=2, dtype=np.int64)
    hashes = np.zeros((tile.rows, tile.pitch), np.int64)
    for step in range(tile.size):  # The two diagonals tell most unequal patches apart.
        for col in (step, tile.size - 1 - step):
            hashes[:, : tile.cols] *= 1_000_003
            hashes[:, : tile.cols] += samples[step : step + tile.rows, col : col + tile.cols]
    order = order[np.argsort(hashes.ravel()[order], kind="stable")]
    drop_repeats(tile, order, hashes.ravel()[order], k)
    kept = np.sort(order[order != DROPPED])
    return kept[scattered(len(kept))]


def patch_matrix(tile: Tile, positions: np.ndarray) -> np.ndarray:
    rows, cols = np.divmod(positions, tile.pitch)
    patches = cut_patches(tile.planes, rows, cols, tile.size)
    return Feature(normalized=tile.floor > 0).vectors(patches)
