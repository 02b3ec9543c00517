"""Keeps flat areas and repeated marks cheap: a patch after k equal ones would lose every tie."""

import numpy as np

from patchspark.core.search.kernels.distance import Tile, all_positions, equal_patches
from patchspark.jit import kernel

_SLOT_BITS = 14
_SAMPLES = 512


def contenders(tile: Tile, energies: np.ndarray, k: int) -> np.ndarray:
    """The tile's positions, in order, less most of those that cannot be in any top k.

    Equal patches have equal `energies`, so those serve as a hash.
    """
    positions, hashes = all_positions(tile), energies.ravel().view(np.uint32)
    sample = np.sort(hashes[positions[:: len(positions) // _SAMPLES | 1]])
    if np.count_nonzero(sample[1:] == sample[:-1]) < len(sample) // 64:
        return positions
    slots = np.full((1 << _SLOT_BITS, 2), positions[0], np.int32)
    slots[:, 1] = 0
    return positions[: _drop_repeats(tile, positions, hashes, k, slots)]


def strike_out(tile: Tile, energies: np.ndarray, k: int) -> None:
    """Set the energies of all but the `contenders` to NaN, which fails every test."""
    kept = contenders(tile, energies, k)
    if len(kept) < tile.rows * tile.cols:
        values = energies.ravel()[kept]
        energies[:] = np.nan
        energies.ravel()[kept] = values
    energies[:, tile.cols :] = np.nan


@kernel
def _drop_repeats(
    tile: Tile, positions: np.ndarray, hashes: np.ndarray, k: int, slots: np.ndarray
) -> int:
    """A slot holds a patch and how often it was seen. A clash only restarts the count."""
    kept = 0
    for position in positions:
        slot = slots[(hashes[position] * 0x9E3779B1 & 0xFFFFFFFF) >> (32 - _SLOT_BITS)]
        alike = hashes[slot[0]] == hashes[position]
        if not (alike and (hashes[position] == 0 or equal_patches(tile, slot[0], position))):
            slot[0], slot[1] = position, 0
        slot[1] += 1
        if slot[1] <= k:
            positions[kept] = position
            kept += 1
    return kept
