"""Exact search with no bounds: every pair, 64 patches at a time, abandoned early."""

import numpy as np

from patchspark.core.search.kernels.distance import Tile, score
from patchspark.core.search.kernels.planar import gains
from patchspark.core.search.kernels.topk import Table
from patchspark.jit import inline, kernel, simd
from patchspark.jit.system import clock, lowest_bit

_LANES = 64

_SLACK = 1.001
"""Covers the float32 rounding of up to 16,384 terms, so that no true match is abandoned."""

_UNDERFLOW = 1e-30


@kernel
def compare_all(
    tile: Tile,
    planes: np.ndarray,
    energies: np.ndarray,
    rows: np.ndarray,
    vectors: np.ndarray,
    slope: float,
    allowance: np.ndarray,
    stop_at: float,
    table: Table,
) -> bool:
    """Visit `rows` of patches, spending `allowance`. False if time ran out first.

    A patch whose energy is NaN is left out.
    """
    for step in range(len(rows)):
        if step and clock() > stop_at:
            return False
        for col in range(0, tile.cols, _LANES):
            position = rows[step] * tile.pitch + col
            for query in range(len(vectors)):
                if allowance[query] == 0:
                    continue
                # Normalised patches are scaled here and in `score` by slightly different gains.
                limit = slope * table.distances[query, -1] * _SLACK + (tile.floor > 0) * 1e-3
                limit = limit if tile.manhattan else limit * limit + _UNDERFLOW
                mask = _near(tile, planes, energies, rows[step], col, vectors[query], limit)
                while mask and allowance[query]:
                    score(tile, position + lowest_bit(mask), vectors, query, table)
                    allowance[query] -= 1
                    mask &= mask - 1
    return True


@inline
def _near(
    tile: Tile,
    planes: np.ndarray,
    energies: np.ndarray,
    row: int,
    col: int,
    vector: np.ndarray,
    limit: float,
) -> int:
    """The mask of the 64 patches from (row, col) that may be within `limit` of `vector`.

    For l2, the limit is on the square.
    """
    channels, height, stride = planes.shape
    energy = simd.load(energies, row * tile.pitch + col, _LANES)
    gain, total, mask = gains(tile, energy), energy * np.float32(0), 0
    for line in range(tile.size):
        for channel in range(channels):
            start = (channel * height + row + line) * stride + col
            for tap in range(tile.size):
                wanted = vector[np.uint64((line * tile.size + tap) * channels + channel)]
                difference = simd.load(planes, start + tap, _LANES) * gain - wanted
                if tile.manhattan:
                    total += simd.absolute(difference)
                else:
                    total = simd.add_product(total, difference, difference)
        mask = simd.mask_at_most(total, limit)
        if not mask:
            break
    return mask
