"""The second and third tests: queries against one cell's codes, in exact integer arithmetic."""

from typing import Any

import numpy as np

from patchspark.core.search.kernels.cells import CELL
from patchspark.core.search.kernels.scratch import CodedQueries, Scratch, select
from patchspark.jit import inline, simd
from patchspark.jit.simd import WIDE
from patchspark.jit.system import (
    count_set,
    lowest_bit,
    prefetch,
)


@inline
def prefetch_codes(pairs: np.ndarray, members: np.ndarray) -> None:
    for position in members:
        for pair in range(0, pairs.shape[1], 16):
            prefetch(pairs, position * pairs.shape[1] + pair)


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
def test_leads(count: int, size: int, queries: CodedQueries, scratch: Scratch) -> int:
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
    return select(scratch.excess, scratch.everyone, count, scratch.passed)


@inline
def list_pairs(query: int, mask: int, waiting: np.ndarray, count: int) -> int:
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
def test_codes(
    pairs: np.ndarray, members: np.ndarray, count: int, queries: CodedQueries, scratch: Scratch
) -> int:
    """Keep the waiting pairs whose whole codes are near enough."""
    rounding = np.float32(np.sqrt(2.0 * pairs.shape[1]))
    for i in range(count):
        pair = scratch.waiting[i]
        query, position = np.uint32(pair // CELL), np.uint32(members[pair % CELL])
        limit = scratch.reach[query] + rounding
        scratch.excess[i] = np.float32(_code_distance(pairs, position, queries, query)) - limit**2
    return select(scratch.excess, scratch.waiting, count, scratch.waiting)


@inline
def _code_distance(pairs: np.ndarray, position: Any, queries: CodedQueries, query: Any) -> int:
    """The squared distance between whole codes, less the lead's residuals in their first pair."""
    width = pairs.shape[1]
    here, there = position * width, query * width
    total = simd.splat(np.int32(0), 16)
    for pair in range(0, width, 16):
        difference = simd.subtract_pairs(
            simd.load(pairs, here + pair, 16), simd.load(queries.pairs, there + pair, 16)
        )
        total += simd.dot_pairs(difference, difference)
    first = np.int16(pairs[position, 0]) - np.int16(queries.pairs[query, 0])
    second = (pairs[position, 0] >> 16) - (queries.pairs[query, 0] >> 16)
    return (simd.sum_lanes(total) - first * first - second * second) & 0xFFFFFFFF
