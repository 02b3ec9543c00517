"""For the methods that hand patches to a library as rows of a matrix."""

import numpy as np

from patchspark.core.search.features import Feature, cut_patches
from patchspark.core.search.kernels.distance import Tile
from patchspark.core.search.kernels.planar import split_channels
from patchspark.core.search.kernels.repeats import contenders
from patchspark.jit.system import scattered


def scattered_contenders(tile: Tile, k: int) -> np.ndarray:
    """The positions that could be in a top k, in an order whose every prefix is a fair sample."""
    positions = contenders(tile, split_channels(tile)[1], k).astype(np.int64)
    return positions[scattered(len(positions))]


def patch_matrix(tile: Tile, positions: np.ndarray) -> np.ndarray:
    rows, cols = np.divmod(positions, tile.pitch)
    patches = cut_patches(tile.planes, rows, cols, tile.size)
    return Feature(normalized=tile.floor > 0).vectors(patches)
