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
    count_set,
    lowest_bit,
    prefetch,
    round_up,
    scattered,
)
from patchspark.matching.kernels.topk import Table

GROUP = 32
"""Cells that share a first box test."""

_BATCH = 256
"""Pairs go through the last two tests in batches, so that their cache misses overlap."""

_EVERYTHING = 2.02 * CODE_RADIUS
_DONE = -_EVERYTHING
_KEY_ROUNDING = KEY_WIDTH**0.5 + 0.1

_FREE_MISSES = 4
"""While thresholds are falling, even a perfect bound measures a few patches for each it keeps."""

FINISHED, OUT_OF_TIME, TOO_LOOSE = range(3)


class CodedQueries(NamedTuple):
    vectors: np.ndarray
    pairs: np.ndarray
    keys: np.ndarray
    """float32, shape (4, queries)."""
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
    """By query: its threshold in code units, or _DONE once it is done."""
    least_dot: np.ndarray
    everyone: np.ndarray
    """0, 1, 2, ..."""
    keys: np.ndarray
    """The queries' keys, axis by axis, then their limits."""
    box: np.ndarray
    nearby: np.ndarray
    """The queries near the present group."""
    nearby_keys: np.ndarray
    chosen: np.ndarray
    """The queries near the present cell."""
    masks: np.ndarray
    passed: np.ndarray
    excess: np.ndarray
    """By how much each subject of the latest test failed it."""
    block: np.ndarray
    """The present cell's lead coordinates, pair by pair, then minus half their energy."""
    starts: np.ndarray
    waiting: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, queries: CodedQueries) -> "_Scratch":
        count = len(queries.vectors)
        room = round_up(count, 16) + 16
        keys = aligned((KEY_WIDTH + 1, room), np.float32)
        keys[:KEY_WIDTH, :count], keys[:, count:] = queries.keys, 0
        return cls(
            reach=np.full(room, _DONE, np.float32),
            least_dot=np.zeros(room, np.int32),
            everyone=np.arange(room, dtype=np.int32),
            keys=keys,
            box=np.empty((2, KEY_WIDTH), np.int16),
            nearby=np.zeros(room, np.int32),
            nearby_keys=np.zeros_like(keys),
            chosen=np.zeros(room, np.int32),
            masks=np.empty(room, np.int64),
            passed=np.empty(room, np.int32),
            excess=np.empty(room + 2 * _BATCH, np.float32),
            block=aligned((round_up(queries.lead // 2, 16) + 1, CELL), np.int32),
            starts=np.empty(16, np.int64),
            waiting=np.empty(2 * _BATCH, np.uint32),
            counts=np.zeros(4, np.int64),
        )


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
    scratch = _Scratch.of(queries)
    limits = limits._replace(key_reach=np.resize(limits.key_reach, len(scratch.reach)))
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
        nearby = _near_group(cells.boxes[first:last], limits.key_reach, scratch)
        for cell in range(first, last if nearby else first):
            if cell + 1 < last:
                _prefetch_codes(pairs, cells.members[cell + 1])
            box, keys = cells.boxes[cell], scratch.nearby_keys
            chosen = _near_box(box, keys, scratch.nearby, nearby, scratch, scratch.chosen)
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


@inline
def _set_threshold(
    query: int, queries: CodedQueries, limits: Limits, scratch: _Scratch, table: Table
) -> None:
    reach = min(queries.slope * table.distances[query, -1] + queries.margins[query], _EVERYTHING)
    scratch.reach[query] = reach if limits.allowance[query] > 0 else _DONE
    # |x - q|^2 <= limit, rearranged as x.q - |x|^2 / 2 >= (|q|^2 - limit) / 2.
    limit = (reach + np.sqrt(queries.lead)) ** 2
    scratch.least_dot[query] = np.floor((queries.lead_energy[query] - limit) / 2)


@inline
def _near_group(boxes: np.ndarray, key_reach: np.ndarray, scratch: _Scratch) -> int:
    """List the queries within reach of the box around all of `boxes`."""
    low, high = simd.load(boxes, 0, KEY_WIDTH), simd.load(boxes, KEY_WIDTH, KEY_WIDTH)
    for start in range(0, boxes.size, 2 * KEY_WIDTH):
        low = simd.minimum(low, simd.load(boxes, start, KEY_WIDTH))
        high = simd.maximum(high, simd.load(boxes, start + KEY_WIDTH, KEY_WIDTH))
    room = len(scratch.reach)
    for start in range(0, room, 16):
        reach = simd.minimum(simd.load(scratch.reach, start, 16), simd.load(key_reach, start, 16))
        simd.store(scratch.keys, KEY_WIDTH * room + start, _key_limit(reach))
    simd.store(scratch.box, 0, low)
    simd.store(scratch.box, KEY_WIDTH, high)
    count = _near_box(scratch.box, scratch.keys, scratch.everyone, room, scratch, scratch.nearby)
    for axis in range(KEY_WIDTH + 1):
        for i in range(count):
            scratch.nearby_keys[axis, i] = scratch.keys[axis, np.uint32(scratch.nearby[i])]
    simd.store(scratch.nearby_keys[KEY_WIDTH], count, simd.splat(np.float32(-1), 16))
    return count


@inline
def _key_limit(reach: Any) -> Any:
    """The squared distance that two rounded keys may have. It keeps the sign of _DONE."""
    widened = reach + np.float32(_KEY_ROUNDING)
    return widened * simd.absolute(widened)


@inline
def _near_box(
    box: np.ndarray,
    keys: np.ndarray,
    queries: np.ndarray,
    count: int,
    scratch: _Scratch,
    near: np.ndarray,
) -> int:
    """Copy to `near` those of the first `count` queries that can reach the box."""
    room = keys.shape[1]
    for start in range(0, count, 16):
        excess = np.float32(0) - simd.load(keys, KEY_WIDTH * room + start, 16)
        for axis in range(KEY_WIDTH):
            key = simd.load(keys, axis * room + start, 16)
            gap = key - simd.minimum(simd.maximum(key, box[0, axis]), box[1, axis])
            excess = simd.add_product(excess, gap, gap)
        simd.store(scratch.excess, start, excess)
    return _select(scratch.excess, queries, count, near)


@inline
def _select(excess: np.ndarray, values: np.ndarray, count: int, selected: np.ndarray) -> int:
    """Copy the values with no excess.

    Every test writes its verdicts first and selects afterwards, because a store whose address
    depends on a test can hold up all later loads.
    """
    simd.store(excess, count, simd.splat(np.float32(1), 16))
    kept = 0
    for start in range(0, count, 16):
        verdicts, lanes = simd.load(excess, start, 16), simd.load(values, start, 16)
        kept = simd.append_at_most(verdicts, 0, lanes, selected, kept)
    return kept


@inline
def _prefetch_codes(pairs: np.ndarray, members: np.ndarray) -> None:
    for position in members:
        for pair in range(0, pairs.shape[1], 16):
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
    """Mask the patches that pass for each chosen query, and list the masks that are not empty."""
    chosen, masks, block, least = scratch.chosen, scratch.masks, scratch.block, scratch.least_dot
    lead_pairs, live = queries.lead // 2, -1 if size == CELL else (1 << size) - 1
    simd.store(chosen, count, simd.splat(chosen[0], 4))
    for i in range(0, count, 4):
        four = chosen[i:]
        a, b, c, d = np.uint32(four[0]), np.uint32(four[1]), np.uint32(four[2]), np.uint32(four[3])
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
        found = masks[i:]
        found[0], found[1], found[2], found[3] = mask_a, mask_b, mask_c, mask_d
    for i in range(count):
        masks[i] &= live
        scratch.excess[i] = masks[i] == 0
    return _select(scratch.excess, scratch.everyone, count, scratch.passed)


@inline
def _code_distance(pairs: np.ndarray, position: Any, queries: CodedQueries, query: Any) -> int:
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
    """Take the pairs that passed the lead test through the last two tests, a batch at a time."""
    count = 0
    for i in range(passed):
        slot = np.uint32(scratch.passed[i])
        count = _list_pairs(scratch.chosen[slot], scratch.masks[slot], scratch.waiting, count)
        if count >= _BATCH or i == passed - 1:
            scratch.counts[_CODE_TESTS] += count
            count = _test_codes(pairs, members, count, queries, scratch)
            _verify(tile, members, scratch.waiting[:count], queries, limits, scratch, table)
            count = 0


@inline
def _list_pairs(query: int, mask: int, waiting: np.ndarray, count: int) -> int:
    """Append `query * CELL + lane` for each set bit. Four are written blindly, to save branches."""
    total = count + count_set(mask)
    while True:
        for step in range(4):
            waiting[np.uint64(count + step)] = query * CELL + lowest_bit(mask)
            mask &= mask - 1
        count += 4
        if not mask:
            return total


@inline
def _test_codes(
    pairs: np.ndarray, members: np.ndarray, count: int, queries: CodedQueries, scratch: _Scratch
) -> int:
    rounding = np.float32(np.sqrt(2.0 * pairs.shape[1]))
    for i in range(count):
        pair = scratch.waiting[i]
        query, position = np.uint32(pair // CELL), np.uint32(members[pair % CELL])
        limit = scratch.reach[query] + rounding
        scratch.excess[i] = np.float32(_code_distance(pairs, position, queries, query)) - limit**2
    return _select(scratch.excess, scratch.waiting, count, scratch.waiting)


@inline
def _verify(
    tile: Tile,
    members: np.ndarray,
    candidates: np.ndarray,
    queries: CodedQueries,
    limits: Limits,
    scratch: _Scratch,
    table: Table,
) -> None:
    for pair in candidates:
        prefetch_patch(tile, members[pair % CELL])
    for pair in candidates:
        query = np.uint32(pair // CELL)
        if limits.allowance[query] > 0:
            limits.allowance[query] -= 1
            scratch.counts[_DISTANCES] += 1
            accepted = score(tile, members[pair % CELL], queries.vectors, query, table)
            scratch.counts[_ACCEPTED] += accepted
            if accepted or limits.allowance[query] == 0:
                _set_threshold(query, queries, limits, scratch, table)
