"""Sorts a tile's patches into cells of 64 whose keys lie close together.

This is a kd-tree with no nodes kept: each step halves a run of patches across its widest axis,
with vector instructions and no branch on a key. Any order would give right results; a good one
gives quick ones.
"""

from typing import Any, NamedTuple

import numpy as np

from patchspark.core.search.kernels.projection import KEY_WIDTH
from patchspark.jit import inline, kernel, simd
from patchspark.jit.system import aligned, count_set, round_up

CELL = 64
_SHORT = 32 * CELL
"""A run this short is cut into whole cells. A longer one is cut where a sample suggests."""
_SAMPLES = 8
"""Stretches of 64 patches that stand for a long run."""
_DEPTH = 128
_UNIT = 1 << 16
"""An axis is read with its value in the top half of an int32."""


class Cells(NamedTuple):
    members: np.ndarray
    """int32: 64 positions for each cell. One that is not full repeats its first."""
    sizes: np.ndarray
    boxes: np.ndarray
    """float32, shape (cells, 2, 4): the least and the greatest key, axis by axis."""


def build_cells(positions: np.ndarray, keys: np.ndarray) -> Cells:
    """`positions` rise, and `keys` is by position."""
    count = len(positions)
    # A cut leaves each side at least a quarter, which bounds the runs and the cells not full.
    most = count // CELL + 4 * count // _SHORT + 1
    runs = aligned((3, round_up(4 * count, 1024) + (2 * _DEPTH + 5) * CELL), np.int32)
    boxes = np.empty((most, 2, KEY_WIDTH), np.float32)
    cells = Cells(aligned(most * CELL, np.int32), np.empty(most, np.int64), boxes)
    masks, stack = np.empty(most, np.int64), np.empty((_DEPTH, 2), np.int64)
    made = _sort(positions, keys, runs, masks, stack, cells)
    return Cells(cells.members[: made * CELL], cells.sizes[:made], boxes[:made])


@kernel
def _sort(
    positions: np.ndarray,
    keys: np.ndarray,
    runs: np.ndarray,
    masks: np.ndarray,
    stack: np.ndarray,
    cells: Cells,
) -> int:
    """`runs` has rows for a key's two pairs and its position. The present run is always the last.

    A cut moves the lower side past the run's end, and closes the other up in place for later.
    """
    _gather(positions, keys, runs)
    start, count, depth, made = 0, len(positions), 0, 0
    while True:
        for row in range(3):
            first = simd.splat(runs[row, np.uint64(start)], CELL)
            simd.store(runs, row * runs.shape[1] + start + count, first)
        if count > CELL:
            moved = _mark_lower_side(runs, start, count, cells.boxes[made], masks)
            fresh = (start + count + 2 * CELL) & -CELL
            _separate(runs, start, count, masks, fresh)
            stack[depth, 0], stack[depth, 1] = start, count - moved
            start, count, depth = fresh, moved, depth + 1
            continue
        _enclose(runs, start, count, CELL, cells.boxes[made])
        simd.store(cells.members, made * CELL, simd.load(runs, 2 * runs.shape[1] + start, CELL))
        cells.sizes[made] = count
        made, depth = made + 1, depth - 1
        if depth < 0:
            return made
        start, count = stack[depth, 0], stack[depth, 1]


@inline
def _gather(positions: np.ndarray, keys: np.ndarray, runs: np.ndarray) -> None:
    done = 0
    while done < len(positions):
        first, last = positions[done], done + 15
        if last < len(positions) and positions[last] == first + 15:
            for row in range(2):
                pairs = simd.load(keys, row * keys.shape[1] + first, 16)
                simd.store(runs, row * runs.shape[1] + done, pairs)
            simd.store(runs, 2 * runs.shape[1] + done, simd.load(positions, done, 16))
            done += 16
        else:
            runs[0, done], runs[1, done], runs[2, done] = keys[0, first], keys[1, first], first
            done += 1


@inline
def first_lanes(count: int) -> int:
    """A mask of the first `count` of 64 lanes."""
    return -1 if count >= CELL else (1 << count) - 1


@inline
def _enclose(runs: np.ndarray, start: int, count: int, step: int, box: np.ndarray) -> None:
    """The box around the stretches of 64 patches that begin `step` apart."""
    for row in range(2):
        here = row * runs.shape[1] + start
        odd_low = odd_high = simd.load(runs, here, 16)
        even_low = even_high = odd_low << 16
        offset = 0
        while offset < count:
            for lane in range(0, CELL, 16):
                odd = simd.load(runs, here + offset + lane, 16)
                odd_low, odd_high = simd.minimum(odd_low, odd), simd.maximum(odd_high, odd)
                even = odd << 16
                even_low, even_high = simd.minimum(even_low, even), simd.maximum(even_high, even)
            offset += step
        box[0, 2 * row] = simd.least_lane(even_low) >> 16
        box[1, 2 * row] = simd.greatest_lane(even_high) >> 16
        box[0, 2 * row + 1] = simd.least_lane(odd_low) >> 16
        box[1, 2 * row + 1] = simd.greatest_lane(odd_high) >> 16


class _Axis(NamedTuple):
    """A run's values along one axis: those at `start`, shifted left."""

    runs: np.ndarray
    start: int
    length: int
    shift: int


@inline
def _at_most(axis: _Axis, offset: int, limit: int) -> Any:
    values = simd.load(axis.runs, axis.start + offset, CELL) << axis.shift
    return simd.mask_at_most(values, limit) & first_lanes(axis.length - offset)


@inline
def _mark_lower_side(
    runs: np.ndarray, start: int, count: int, box: np.ndarray, masks: np.ndarray
) -> int:
    """Set a bit in `masks` for about half of the run, and count them. `box` is scratch."""
    step = CELL if count <= _SHORT else (count // _SAMPLES) & -CELL
    while True:
        _enclose(runs, start, count, step, box)
        widest, width = 0, np.float32(-1)
        for number in range(KEY_WIDTH):
            side = box[1, number] - box[0, number]
            widest, width = number if side > width else widest, max(side, width)
        axis = _Axis(runs, (widest >> 1) * runs.shape[1] + start, count, 16 - 16 * (widest & 1))
        low = int(box[0, np.uint64(widest)]) * _UNIT - 1
        high = int(box[1, np.uint64(widest)]) * _UNIT + _UNIT - 1
        if step == CELL:
            wanted = (count + CELL - 1) // (2 * CELL) * CELL
            low, high, below = _bracket(axis, step, count, wanted, low, high)
            return _mark(axis, low, high, wanted - below, masks)
        sampled = (count + step - 1) // step * CELL
        low, high, _ = _bracket(axis, step, sampled, sampled // 2, low, high)
        marked = _mark(axis, (low + high) >> 1, high, 0, masks)
        if count <= 4 * marked <= 3 * count:
            return marked
        step = CELL


@inline
def _bracket(
    axis: _Axis, step: int, seen: int, wanted: int, low: int, high: int
) -> tuple[int, int, int]:
    """Close limits with at most and at least `wanted` values up to them, and the first count."""
    below, within = 0, seen
    while 8 * (within - below) > seen and high - low > _UNIT:
        middle, found, offset = (low + high) >> 1, 0, 0
        while offset < axis.length:
            found += count_set(_at_most(axis, offset, middle))
            offset += step
        side = (wanted - found) >> 63  # All ones if there are too many. A branch would be a guess.
        low, below = middle + ((low - middle) & side), found + ((below - found) & side)
        high, within = high + ((middle - high) & side), within + ((found - within) & side)
    return low, high, below


@inline
def _mark(axis: _Axis, low: int, high: int, extra: int, masks: np.ndarray) -> int:
    """Mark the values up to `low`, and the first `extra` of the others up to `high`."""
    marked = 0
    for offset in range(0, axis.length, CELL):
        mask = _at_most(axis, offset, low)
        if extra > 0:
            close = rest = _at_most(axis, offset, high) & ~mask
            for _ in range(min(extra, count_set(close))):
                rest &= rest - 1
            mask |= close ^ rest
            extra -= count_set(close)
        masks[np.uint64(offset >> 6)] = mask
        marked += count_set(mask)
    return marked


@inline
def _separate(runs: np.ndarray, start: int, count: int, masks: np.ndarray, fresh: int) -> None:
    """Move the marked patches to `fresh`, and close the others up."""
    for row in range(3):
        base = row * runs.shape[1]
        moved, kept = base + fresh, base + start
        for offset in range(0, count, CELL):
            values = simd.load(runs, base + start + offset, CELL)
            mask = masks[np.uint64(offset >> 6)]
            moved = simd.append(values, mask, runs, moved)
            kept = simd.append(values, ~mask, runs, kept)
