"""The exact search of one tile: four tests of rising cost, none of which rejects a true match.

1. A query against the box of a group of cells, then of each cell.
2. Four queries against a cell's 64 patches, on the lead of their codes, in registers.
3. One query against one patch, on their whole codes.
4. The true distance.

docs/exact-search.md proves the bounds and their margins.
"""

from typing import Any, NamedTuple

import numpy as np

from patchspark.matching.kernels import simd
from patchspark.matching.kernels.cells import CELL, Cells
from patchspark.matching.kernels.compiler import inline, kernel
from patchspark.matching.kernels.distance import Tile, prefetch_patch, score
from patchspark.matching.kernels.projection import CODE_RADIUS, KEY_WIDTH
from patchspark.matching.kernels.simd import WIDE
from patchspark.matching.kernels.system import (
    aligned,
    clock,
    lowest_bit,
    prefetch,
    round_up,
    scattered,
)
from patchspark.matching.kernels.topk import Table

GROUP = 32
"""Cells that share a first box test."""

_BATCH = 256
"""Candidates wait until there are this many, or the cell ends, while their pixels are fetched."""

FINISHED, OUT_OF_TIME, TOO_LOOSE = range(3)


class CodedQueries(NamedTuple):
    vectors: np.ndarray
    pairs: np.ndarray
    keys: np.ndarray
    """float32, shape (queries, 4)."""
    lead_energy: np.ndarray
    lead: int
    slope: float
    margins: np.ndarray
    """A match within t of query q is within `slope * t + margins[q]` of it, in unrounded codes."""


class Limits(NamedTuple):
    allowance: np.ndarray
    """The true distances that each query may still compute. Updated in place."""
    key_reach: np.ndarray
    """Keeps each query to cells this near, whatever its threshold."""
    stop_at: float
    waste: float
    """Give up as TOO_LOOSE once more than this share of all pairs was measured in vain."""


class _Scratch(NamedTuple):
    reach: np.ndarray
    """By query: its threshold in code units, or -1 once it is done."""
    least_dot: np.ndarray
    nearby: np.ndarray
    """The queries near the present group."""
    nearby_keys: np.ndarray
    """Their keys, axis by axis, then their squared reach."""
    chosen: np.ndarray
    masks: np.ndarray
    block: np.ndarray
    """The present cell's lead coordinates, pair by pair, then minus half their energy."""
    starts: np.ndarray
    waiting: np.ndarray
    counts: np.ndarray


class Work(NamedTuple):
    """How a sweep ended, and how many pairs reached each test."""

    outcome: int
    lead_tests: int
    code_tests: int
    distances: int
    accepted: int


_LEAD_TESTS, _CODE_TESTS, _DISTANCES, _ACCEPTED = range(4)


def sweep(
    tile: Tile, pairs: np.ndarray, cells: Cells, queries: CodedQueries, limits: Limits, table: Table
) -> Work:
    """Offer `table` every patch of the tile that could enter it."""
    room = round_up(len(queries.vectors), 16) + 16
    scratch = _Scratch(
        np.empty(room, np.float32),
        np.zeros(room, np.int32),
        np.zeros(room, np.int32),
        aligned((KEY_WIDTH + 1, room), np.float32),
        np.zeros(room, np.int32),
        np.empty(room, np.int64),
        aligned((round_up(queries.lead // 2, 16) + 1, CELL), np.int32),
        np.empty(16, np.int64),
        np.empty((_BATCH + CELL, 2), np.int32),
        np.zeros(4, np.int64),
    )
    groups = scattered(-(-len(cells.sizes) // GROUP))
    outcome = _sweep(tile, pairs, cells, groups, queries, limits, scratch, table)
    return Work(outcome, *scratch.counts.tolist())


@kernel
def _sweep(
    tile: Tile,
    pairs: np.ndarray,
    cells: Cells,
    groups: np.ndarray,
    queries: CodedQueries,
    limits: Limits,
    scratch: _Scratch,
    table: Table,
) -> int:
    counts = scratch.counts
    for query in range(len(queries.vectors)):
        _set_threshold(query, queries, limits, scratch, table)
    for step in range(len(groups)):
        first = groups[step] * GROUP
        last = min(first + GROUP, len(cells.sizes))
        nearby = _near_group(cells.boxes[first:last], queries, limits, scratch)
        for cell in range(first, last if nearby else first):
            if cell + 1 < last:
                _prefetch_codes(pairs, cells.members[cell + 1], queries.lead)
            chosen = _near_cell(cells.boxes[cell], nearby, scratch) if cells.sizes[cell] else 0
            if chosen:
                _pack(pairs, cells.members[cell], queries.lead // 2, scratch)
                counts[_LEAD_TESTS] += chosen * CELL
                passed = _test_leads(chosen, cells.sizes[cell], queries, scratch)
                _refine(tile, pairs, cells.members[cell], passed, queries, limits, scratch, table)
        if step + 1 < len(groups) and clock() > limits.stop_at:
            return OUT_OF_TIME
        if counts[_DISTANCES] - _FREE_MISSES * counts[_ACCEPTED] > limits.waste * (
            len(queries.vectors) * len(cells.sizes) * CELL
        ):
            return TOO_LOOSE
    return FINISHED


_FREE_MISSES = 4


@inline
def _set_threshold(
    query: int, queries: CodedQueries, limits: Limits, scratch: _Scratch, table: Table
) -> None:
    reach = min(queries.slope * table.distances[query, -1] + queries.margins[query], _EVERYTHING)
    scratch.reach[query] = reach if limits.allowance[query] > 0 else -1
    # |x - q|^2 <= limit, rearranged as x.q - |x|^2 / 2 >= (|q|^2 - limit) / 2.
    limit = (reach + np.sqrt(queries.lead)) ** 2
    scratch.least_dot[query] = np.floor((queries.lead_energy[query] - limit) / 2)


_EVERYTHING = 2.2 * CODE_RADIUS


@inline
def _near_group(boxes: np.ndarray, queries: CodedQueries, limits: Limits, scratch: _Scratch) -> int:
    """List the queries within reach of the box around all of `boxes`."""
    low, high = simd.load(boxes, 0, KEY_WIDTH), simd.load(boxes, KEY_WIDTH, KEY_WIDTH)
    for start in range(0, boxes.size, 2 * KEY_WIDTH):
        low = simd.minimum(low, simd.load(boxes, start, KEY_WIDTH))
        high = simd.maximum(high, simd.load(boxes, start + KEY_WIDTH, KEY_WIDTH))
    low, high = simd.to_float32(low), simd.to_float32(high)
    count, keys = np.uint64(0), scratch.nearby_keys
    for query in range(len(queries.vectors)):
        key = simd.load(queries.keys, query * KEY_WIDTH, KEY_WIDTH)
        gap = _gap(key, low, high)
        reach = min(scratch.reach[query], limits.key_reach[query]) + np.float32(_KEY_ROUNDING)
        scratch.nearby[count] = query
        for axis in range(KEY_WIDTH):
            keys[axis, count] = queries.keys[query, axis]
        keys[KEY_WIDTH, count] = reach * reach
        near = (simd.sum_lanes(gap * gap) <= reach * reach) & (scratch.reach[query] >= 0)
        count += np.uint64(near)
    simd.store(keys[KEY_WIDTH], int(count), simd.splat(np.float32(-1), 16))
    return np.int64(count)  # type: ignore[return-value]


_KEY_ROUNDING = KEY_WIDTH**0.5


@inline
def _gap(key: Any, low: Any, high: Any) -> Any:
    return simd.maximum(simd.maximum(low - key, key - high), 0)


@inline
def _near_cell(box: np.ndarray, nearby: int, scratch: _Scratch) -> int:
    count, keys = 0, scratch.nearby_keys
    room = keys.shape[1]
    for start in range(0, nearby, 16):
        total = simd.splat(np.float32(0), 16)
        for axis in range(KEY_WIDTH):
            gap = _gap(simd.load(keys, axis * room + start, 16), box[0, axis], box[1, axis])
            total = simd.add_product(total, gap, gap)
        limit = simd.load(keys, KEY_WIDTH * room + start, 16)
        queries = simd.load(scratch.nearby, start, 16)
        count = simd.append_at_most(total, limit, queries, scratch.chosen, count)
    return count


@inline
def _prefetch_codes(pairs: np.ndarray, members: np.ndarray, lead: int) -> None:
    for position in members:
        for pair in range(0, lead // 2, 16):
            prefetch(pairs, position * pairs.shape[1] + pair)


@inline
def _pack(pairs: np.ndarray, members: np.ndarray, lead_pairs: int, scratch: _Scratch) -> None:
    block = scratch.block
    for lane in range(0, CELL, 16):
        for pair in range(0, lead_pairs, 16):
            for i in range(16):
                scratch.starts[i] = members[lane + i] * pairs.shape[1] + pair
            simd.transpose(pairs, scratch.starts, block, pair * CELL + lane, CELL)
    energy = simd.splat(np.int32(0), CELL)
    for pair in range(lead_pairs):
        values = simd.load(block, pair * CELL, CELL)
        energy += simd.dot_pairs(values, values)
    simd.store(block, lead_pairs * CELL, 0 - (energy >> 1))


@inline
def _test_leads(count: int, size: int, queries: CodedQueries, scratch: _Scratch) -> int:
    """Keep the chosen queries that some patch passes, with a mask of those patches."""
    chosen, masks, block, least = scratch.chosen, scratch.masks, scratch.block, scratch.least_dot
    lead_pairs, live, passed = queries.lead // 2, -1 if size == CELL else (1 << size) - 1, 0
    simd.store(chosen, count, simd.splat(chosen[0], 4))
    for i in range(0, count, 4):
        a, b = np.uint32(chosen[i]), np.uint32(chosen[i + 1])
        c, d = np.uint32(chosen[i + 2]), np.uint32(chosen[i + 3])
        mask_a = mask_b = mask_c = mask_d = 0
        for lane in range(0, CELL, WIDE):
            dot_a = dot_b = dot_c = dot_d = simd.load(block, lead_pairs * CELL + lane, WIDE)
            for pair in range(lead_pairs):
                patches = simd.load(block, pair * CELL + lane, WIDE)
                dot_a += simd.dot_pairs(patches, queries.pairs[a, pair])
                dot_b += simd.dot_pairs(patches, queries.pairs[b, pair])
                dot_c += simd.dot_pairs(patches, queries.pairs[c, pair])
                dot_d += simd.dot_pairs(patches, queries.pairs[d, pair])
            mask_a |= simd.mask_at_most(least[a], dot_a) << lane
            mask_b |= simd.mask_at_most(least[b], dot_b) << lane
            mask_c |= simd.mask_at_most(least[c], dot_c) << lane
            mask_d |= simd.mask_at_most(least[d], dot_d) << lane
        passed = _keep(a, mask_a & live, True, passed, chosen, masks)
        passed = _keep(b, mask_b & live, i + 1 < count, passed, chosen, masks)
        passed = _keep(c, mask_c & live, i + 2 < count, passed, chosen, masks)
        passed = _keep(d, mask_d & live, i + 3 < count, passed, chosen, masks)
    return passed


@inline
def _keep(
    query: Any, mask: int, real: bool, count: int, chosen: np.ndarray, masks: np.ndarray
) -> int:
    """Append without a branch, which would be mispredicted too often."""
    chosen[np.uint64(count)], masks[np.uint64(count)] = query, mask
    return count + ((mask != 0) & real)


@inline
def _code_distance(pairs: np.ndarray, position: int, queries: CodedQueries, query: int) -> int:
    """The squared distance between whole codes, less the lead's residual in their first slot."""
    width = pairs.shape[1]
    here, there = position * width, query * width
    total = simd.splat(np.int32(0), 16)
    for pair in range(0, width, 16):
        difference = simd.subtract_pairs(
            simd.load(pairs, here + pair, 16), simd.load(queries.pairs, there + pair, 16)
        )
        total += simd.dot_pairs(difference, difference)
    first = np.int16(pairs[position, 0]) - np.int16(queries.pairs[query, 0])
    return (simd.sum_lanes(total) - first * first) & 0xFFFFFFFF


@inline
def _refine(
    tile: Tile,
    pairs: np.ndarray,
    members: np.ndarray,
    passed: int,
    queries: CodedQueries,
    limits: Limits,
    scratch: _Scratch,
    table: Table,
) -> None:
    rounding, waiting, tests = np.sqrt(2.0 * pairs.shape[1]), 0, 0
    for i in range(passed):
        query, mask = np.uint32(scratch.chosen[i]), scratch.masks[i]
        limit = int((scratch.reach[query] + rounding) ** 2)
        while mask:
            position = np.uint32(members[np.uint64(lowest_bit(mask))])
            mask &= mask - 1
            tests += 1
            if _code_distance(pairs, position, queries, query) <= limit:  # type: ignore[arg-type]
                prefetch_patch(tile, position)  # type: ignore[arg-type]
                scratch.waiting[waiting, 0], scratch.waiting[waiting, 1] = query, position
                waiting += 1
        if waiting >= _BATCH or i == passed - 1:
            _verify(tile, scratch.waiting[:waiting], queries, limits, scratch, table)
            waiting = 0
    scratch.counts[_CODE_TESTS] += tests


@inline
def _verify(
    tile: Tile,
    candidates: np.ndarray,
    queries: CodedQueries,
    limits: Limits,
    scratch: _Scratch,
    table: Table,
) -> None:
    for i in range(len(candidates)):
        query, position = candidates[i, 0], candidates[i, 1]
        if limits.allowance[query] > 0:
            limits.allowance[query] -= 1
            scratch.counts[_DISTANCES] += 1
            accepted = score(tile, position, queries.vectors, query, table)
            scratch.counts[_ACCEPTED] += accepted
            if accepted or limits.allowance[query] == 0:
                _set_threshold(query, queries, limits, scratch, table)
