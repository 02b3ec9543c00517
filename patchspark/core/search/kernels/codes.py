"""The second and third tests: queries against one cell's codes, in exact integer arithmetic."""

import numpy as np

from patchspark.core.search.kernels.cells import CELL, first_lanes
from patchspark.core.search.kernels.scratch import MEMBERS, CodedQueries, Scratch, select
from patchspark.jit import inline, simd
from patchspark.jit.simd import WIDE
from patchspark.jit.system import prefetch


@inline
def _prefetch_codes(pairs: np.ndarray, members: np.ndarray, first: int) -> None:
    """Those of four members."""
    width = pairs.shape[1]
    for pair in range(0, width, 16):
        for member in range(4):
            prefetch(pairs, members[np.uint64(first + member)] * width + pair)


@inline
def pack(pairs: np.ndarray, members: np.ndarray, lead_pairs: int, scratch: Scratch) -> None:
    """Lay the cell's leads out in `scratch.block`, so that a vector spans its patches."""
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
def test_leads(
    count: int,
    size: int,
    queries: CodedQueries,
    scratch: Scratch,
    pairs: np.ndarray,
    following: np.ndarray,
) -> int:
    """Mask the patches that pass for each chosen query, and list the masks that are not empty.

    Meanwhile the codes of the `following` cell are fetched. All at once would stall the CPU.
    """
    chosen, masks, block, least = scratch.chosen, scratch.masks, scratch.block, scratch.least_dot
    lead_pairs, live = queries.lead // 2, first_lanes(size)
    simd.store(chosen, count, simd.splat(chosen[0], 4))
    for i in range(0, max(count, CELL), 4):
        if i < CELL:
            _prefetch_codes(pairs, following, i)
        if i >= count:
            continue
        a, b = np.uint32(chosen[np.uint64(i)]), np.uint32(chosen[np.uint64(i + 1)])
        c, d = np.uint32(chosen[np.uint64(i + 2)]), np.uint32(chosen[np.uint64(i + 3)])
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
        for step, mask in enumerate((mask_a, mask_b, mask_c, mask_d)):
            masks[np.uint64(i + step)] = mask
    for start in range(0, count, 16):
        empty = simd.mask_at_most(simd.load(masks, start, 16) & live, 0)
        scratch.verdicts[np.uint64(start >> 4)] = ~empty
    return select(scratch.verdicts, scratch.everyone, count, scratch.passed)


@inline
def list_pairs(passed: int, cell: int, size: int, scratch: Scratch, count: int) -> int:
    """Add the pairs in one mask that passed to the `count` waiting. `cell` counts in its group."""
    slot = np.uint32(scratch.passed[passed])
    pairs = simd.load(scratch.everyone, 0, CELL) + (scratch.chosen[slot] * MEMBERS + cell * CELL)
    return simd.append(
        pairs, np.int64(scratch.masks[slot]) & first_lanes(size), scratch.waiting, count
    )


@inline
def test_codes(
    pairs: np.ndarray, members: np.ndarray, count: int, queries: CodedQueries, scratch: Scratch
) -> int:
    """Keep the waiting pairs whose whole codes are near enough. `members` are their group's."""
    width = pairs.shape[1]
    for i in range(count):
        query, member = divmod(np.uint32(scratch.waiting[i]), np.uint32(MEMBERS))
        here, there = members[member] * width, query * width
        difference = simd.subtract_pairs(
            simd.load(pairs, here, 16), simd.load(queries.pairs, there, 16)
        )
        # The first pair holds the lead's residuals, which are no part of this test.
        total = simd.with_first(simd.dot_pairs(difference, difference), 0)
        for pair in range(16, width, 16):
            difference = simd.subtract_pairs(
                simd.load(pairs, here + pair, 16), simd.load(queries.pairs, there + pair, 16)
            )
            total += simd.dot_pairs(difference, difference)
        halves = (total >> 1) & 0x7FFFFFFF  # So that their sum has a sign.
        limit = simd.with_first(simd.splat(np.int32(0), 16), scratch.code_limit[query])
        simd.store(scratch.terms, 16 * i, halves + limit)
    for start in range(0, count, 16):
        sums = simd.sum_rows(scratch.terms, 16 * start)
        scratch.verdicts[np.uint64(start >> 4)] = simd.mask_at_most(sums, 0)
    return select(scratch.verdicts, scratch.waiting, count, scratch.waiting)
