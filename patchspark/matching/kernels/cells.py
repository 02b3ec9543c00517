"""Sorts a tile's patches into cells of 64 whose keys lie close together.

This is a kd-tree with no nodes kept: each step counting-sorts a run of patches along its widest
axis and cuts it into several runs. Any order would give right results; a good one gives quick ones.
"""

from typing import NamedTuple

import numpy as np

from patchspark.matching.kernels import simd
from patchspark.matching.kernels.compiler import inline, kernel
from patchspark.matching.kernels.distance import DROPPED, Tile, all_positions, drop_repeats
from patchspark.matching.kernels.projection import KEY_WIDTH
from patchspark.matching.kernels.system import round_up

CELL = 64
_BRANCHES = 6
_MOST_BINS = 2048
_SAMPLES = 32


class Cells(NamedTuple):
    members: np.ndarray
    """int32, shape (cells, 64): positions, the live ones first."""
    sizes: np.ndarray
    boxes: np.ndarray
    """int16, shape (cells, 2, 4): the least and the greatest key, axis by axis."""


def build_cells(tile: Tile, keys: np.ndarray, k: int) -> Cells:
    """Cells of the tile's patches, less those that k equal patches keep out of any top k."""
    order = all_positions(tile)
    members = np.full(round_up(len(order), CELL), DROPPED, np.int32)
    _sort(
        keys,
        order,
        members,
        np.empty(len(order), np.uint16),
        np.empty(_MOST_BINS, np.uint32),
        np.empty((32 * _BRANCHES, 3), np.int64),
    )
    drop_repeats(tile, members[: len(order)], keys.view(np.int64).ravel(), k)
    count = len(members) // CELL
    cells = Cells(
        members.reshape(count, CELL),
        np.empty(count, np.int64),
        np.empty((count, 2, KEY_WIDTH), np.int16),
    )
    _enclose(keys, cells)
    return cells


@kernel
def _sort(
    keys: np.ndarray,
    order: np.ndarray,
    members: np.ndarray,
    bins: np.ndarray,
    counts: np.ndarray,
    stack: np.ndarray,
) -> None:
    """Sort `order` into `members`. Runs move back and forth between the two arrays."""
    stack[0, 0], stack[0, 1], stack[0, 2] = 0, len(order), 0
    depth = 1
    while depth:
        depth -= 1
        start, stop, side = stack[depth, 0], stack[depth, 1], stack[depth, 2]
        source, target = (members, order) if side else (order, members)
        cells = -((start - stop) // CELL)
        if cells == 1:
            for i in range(start, stop):
                members[i] = source[i]
            continue
        _sort_run(keys, source[start:stop], target[start:stop], bins, counts)
        branches = cells if cells <= _BRANCHES + 2 else min(_BRANCHES, int(np.sqrt(cells) + 0.5))
        for branch in range(branches):
            stack[depth, 0] = start + cells * branch // branches * CELL
            stack[depth, 1] = min(start + cells * (branch + 1) // branches * CELL, stop)
            stack[depth, 2] = 1 - side
            depth += 1


@inline
def _sort_run(
    keys: np.ndarray, source: np.ndarray, target: np.ndarray, bins: np.ndarray, counts: np.ndarray
) -> None:
    axis, low, high = _widest_axis(keys, source)
    used = min(_MOST_BINS, len(source) // 8)
    factor = (used << 16) // (high - low + 1)
    counts[:used] = 0
    for i in range(len(source)):
        value = min(max(keys[np.uint32(source[i]), axis], low), high)
        number = np.uint16((value - low) * factor >> 16)
        bins[i] = number
        counts[number] += 1
    total = 0
    for number in range(used):
        counts[number], total = total, total + counts[number]
    for i in range(len(source)):
        slot = counts[bins[i]]
        target[slot] = source[i]
        counts[bins[i]] = slot + 1


@inline
def _widest_axis(keys: np.ndarray, positions: np.ndarray) -> tuple[int, int, int]:
    """From a sample: the axis with the greatest variance, and its range."""
    count = _SAMPLES if len(positions) < 64 * _SAMPLES else 8 * _SAMPLES
    step = len(positions) // count
    best, best_spread = (0, 0, 0), -1
    for axis in range(KEY_WIDTH):
        low, high, total, squares = 1 << 15, -(1 << 15), 0, 0
        for i in range(count):
            value = int(keys[np.uint32(positions[i * step]), axis])
            low, high = min(low, value), max(high, value)
            total, squares = total + value, squares + value * value
        spread = squares * count - total * total
        if spread > best_spread:
            best, best_spread = (axis, low, high), spread
    return best


@kernel
def _enclose(keys: np.ndarray, cells: Cells) -> None:
    for cell in range(len(cells.members)):
        members, size = cells.members[cell], 0
        low, high = simd.splat(np.int16(32767), KEY_WIDTH), simd.splat(np.int16(-32767), KEY_WIDTH)
        for position in members:
            if position != DROPPED:
                members[size] = position
                size += 1
                key = simd.load(keys, position * KEY_WIDTH, KEY_WIDTH)
                low, high = simd.minimum(low, key), simd.maximum(high, key)
        members[size:] = max(members[0], 0)
        cells.sizes[cell] = size
        simd.store(cells.boxes, 2 * cell * KEY_WIDTH, low)
        simd.store(cells.boxes, (2 * cell + 1) * KEY_WIDTH, high)
