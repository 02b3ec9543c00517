"""Sorts a tile's patches into cells of 64 whose keys lie close together.

This is a kd-tree with no nodes kept: each step counting-sorts a run of patches along its widest
axis and cuts it into several runs. Any order would give right results; a good one gives quick ones.
"""

from typing import NamedTuple

import numpy as np

from patchspark.core.search.kernels.projection import KEY_WIDTH
from patchspark.jit import inline, kernel, simd

CELL = 64
_BRANCHES = 8
_MOST_BINS = 2048
_SAMPLES = 16


class Cells(NamedTuple):
    members: np.ndarray
    """int32, shape (cells, 64): positions. The last cell is filled up with its last one."""
    sizes: np.ndarray
    boxes: np.ndarray
    """int16, shape (cells, 2, 4): the least and the greatest key, axis by axis."""


class _Runs(NamedTuple):
    """Patches on their way into order. They move back and forth between two rows."""

    keys: np.ndarray
    """int64: a key's four int16 values."""
    positions: np.ndarray


def build_cells(positions: np.ndarray, keys: np.ndarray) -> Cells:
    """`keys` is by position. Every cell but the last is full."""
    patches = len(positions)
    count = -(-patches // CELL)
    runs = _Runs(np.empty((2, count * CELL), np.int64), np.empty((2, count * CELL), np.int32))
    bins, ranks = np.empty(patches, np.uint16), np.empty(patches, np.uint32)
    counts, stack = np.empty(_MOST_BINS, np.uint32), np.empty((32 * _BRANCHES, 3), np.int64)
    _sort(positions, keys.view(np.int64).ravel(), runs, bins, counts, ranks, stack)
    for row in (runs.keys[0], runs.positions[0]):
        row[patches:] = row[patches - 1]
    boxes = np.empty((count, 2, KEY_WIDTH), np.int16)
    _enclose(runs.keys[0].view(np.int16), boxes)
    sizes = np.minimum(patches - CELL * np.arange(count), CELL)
    return Cells(runs.positions[0].reshape(count, CELL), sizes, boxes)


@kernel
def _sort(
    positions: np.ndarray,
    keys: np.ndarray,
    runs: _Runs,
    bins: np.ndarray,
    counts: np.ndarray,
    ranks: np.ndarray,
    stack: np.ndarray,
) -> None:
    """Leaves the patches, cell by cell, in the first row of `runs`."""
    for i in range(len(positions)):
        runs.keys[0, i], runs.positions[0, i] = keys[np.uint32(positions[i])], positions[i]
    stack[0, 0], stack[0, 1], stack[0, 2] = 0, len(bins), 0
    depth = 1
    while depth:
        depth -= 1
        start, stop, side = stack[depth, 0], stack[depth, 1], stack[depth, 2]
        cells = -((start - stop) // CELL)
        if cells == 1:
            simd.store(runs.keys[0], start, simd.load(runs.keys[side], start, CELL))
            simd.store(runs.positions[0], start, simd.load(runs.positions[side], start, CELL))
            continue
        _rank(runs.keys[side, start:stop], bins, counts, ranks)
        _distribute(runs.keys, side, start, ranks[: stop - start])
        _distribute(runs.positions, side, start, ranks[: stop - start])
        branches = min(cells, _BRANCHES)
        if _BRANCHES < cells < _BRANCHES**2:
            branches = int(np.ceil(np.sqrt(cells)))
        for branch in range(branches):
            stack[depth, 0] = start + cells * branch // branches * CELL
            stack[depth, 1] = min(start + cells * (branch + 1) // branches * CELL, stop)
            stack[depth, 2] = 1 - side
            depth += 1


@inline
def _value(key: int, axis: int) -> int:
    return key << (48 - 16 * axis) >> 48


@inline
def _rank(keys: np.ndarray, bins: np.ndarray, starts: np.ndarray, ranks: np.ndarray) -> None:
    """Each patch's place in its run, sorted stably into bins along the widest axis."""
    axis, low, high = _widest_axis(keys)
    used = min(_MOST_BINS, len(keys) // 8)
    factor = np.uint32((used << 16) // (high - low + 1))
    for i in range(len(keys)):
        bins[i] = np.uint32(min(max(_value(keys[i], axis), low), high) - low) * factor >> 16
    starts[:used] = 0
    for i in range(len(keys)):
        ranks[i] = starts[bins[i]]
        starts[bins[i]] = ranks[i] + 1
    total = 0
    for number in range(used):
        starts[number], total = total, total + starts[number]
    for i in range(len(keys)):
        ranks[i] += starts[bins[i]]


@inline
def _distribute(rows: np.ndarray, side: int, start: int, ranks: np.ndarray) -> None:
    source, target = rows[side, start:], rows[1 - side, start:]
    for i in range(len(ranks)):
        target[ranks[i]] = source[i]


@inline
def _widest_axis(keys: np.ndarray) -> tuple[int, int, int]:
    """From a sample: the axis with the greatest variance, and its range."""
    count = _SAMPLES if len(keys) < 64 * _SAMPLES else 8 * _SAMPLES
    step = len(keys) // count
    best, best_spread = (0, 0, 0), -1
    for axis in range(KEY_WIDTH):
        low, high, total, squares = 1 << 15, -(1 << 15), 0, 0
        for i in range(count):
            value = _value(keys[np.uint64(i * step)], axis)
            low, high = min(low, value), max(high, value)
            total, squares = total + value, squares + value * value
        spread = squares * count - total * total
        if spread > best_spread:
            best, best_spread = (axis, low, high), spread
    return best


@kernel
def _enclose(keys: np.ndarray, boxes: np.ndarray) -> None:
    for cell in range(len(boxes)):
        low = high = simd.load(keys, cell * CELL * KEY_WIDTH, KEY_WIDTH)
        for lane in range(1, CELL):
            key = simd.load(keys, (cell * CELL + lane) * KEY_WIDTH, KEY_WIDTH)
            low, high = simd.minimum(low, key), simd.maximum(high, key)
        simd.store(boxes, 2 * cell * KEY_WIDTH, low)
        simd.store(boxes, (2 * cell + 1) * KEY_WIDTH, high)
