"""The exact search of one tile: four tests of rising cost, none of which rejects a true match.

1. A query against the box of a group of cells, then of each cell.
2. Four queries against a cell's 64 patches, on the lead of their codes, in registers.
3. One query against one patch, on their whole codes.
4. The true distance.

docs/exact-search.md proves the bounds and their margins.
"""

from typing import NamedTuple

import numpy as np

from patchspark.core.search.kernels.boxes import near_box, near_group
from patchspark.core.search.kernels.cells import CELL, Cells
from patchspark.core.search.kernels.codes import (
    list_pairs,
    pack,
    prefetch_codes,
    test_codes,
    test_leads,
)
from patchspark.core.search.kernels.distance import Tile, prefetch_patch, score
from patchspark.core.search.kernels.scratch import BATCH, DONE, EVERYTHING, CodedQueries, Scratch
from patchspark.core.search.kernels.topk import Table
from patchspark.jit import inline, kernel
from patchspark.jit.system import clock, scattered

GROUP = 32
"""Cells that share a first box test."""


_FREE_MISSES = 4
"""While thresholds are falling, even a perfect bound measures a few patches for each it keeps."""

FINISHED, OUT_OF_TIME, TOO_LOOSE = range(3)


class Limits(NamedTuple):
    allowance: np.ndarray
    """The true distances that each query may still compute. Updated in place."""
    key_reach: np.ndarray
    """Keeps each query to cells this near, whatever its threshold."""
    stop_at: float
    waste: float
    """Give up as TOO_LOOSE once more than this many distances were measured in vain."""


class Work(NamedTuple):
    """How a sweep ended, and how many pairs reached each test."""

    outcome: int
    lead_tests: int
    code_tests: int
    distances: int
    accepted: int

    @property
    def wasted(self) -> int:
        return max(self.distances - _FREE_MISSES * self.accepted, 0)


_LEAD_TESTS, _CODE_TESTS, _DISTANCES, _ACCEPTED = range(4)


def sweep(
    tile: Tile, pairs: np.ndarray, cells: Cells, queries: CodedQueries, limits: Limits, table: Table
) -> Work:
    """Offer `table` every patch of the tile that could enter it."""
    scratch = Scratch.of(queries)
    key_reach = np.zeros_like(scratch.reach)
    key_reach[: len(limits.key_reach)] = limits.key_reach
    limits = limits._replace(key_reach=key_reach)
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
    scratch: Scratch,
    table: Table,
) -> int:
    counts = scratch.counts
    for query in range(len(queries.vectors)):
        _set_threshold(query, queries, limits, scratch, table)
    for step in range(len(groups)):
        first = groups[step] * GROUP
        last = min(first + GROUP, len(cells.sizes))
        nearby = near_group(cells.boxes[first:last], limits.key_reach, scratch)
        for cell in range(first, last if nearby else first):
            if cell + 1 < last:
                prefetch_codes(pairs, cells.members[cell + 1])
            box, keys = cells.boxes[cell], scratch.nearby_keys
            chosen = near_box(box, keys, scratch.nearby, nearby, scratch, scratch.chosen)
            if chosen:
                pack(pairs, cells.members[cell], queries.lead // 2, scratch)
                counts[_LEAD_TESTS] += chosen * CELL
                passed = test_leads(chosen, cells.sizes[cell], queries, scratch)
                _refine(tile, pairs, cells.members[cell], passed, queries, limits, scratch, table)
        if step + 1 < len(groups) and clock() > limits.stop_at:
            return OUT_OF_TIME
        if counts[_DISTANCES] - _FREE_MISSES * counts[_ACCEPTED] > limits.waste:
            return TOO_LOOSE
    return FINISHED


@inline
def _set_threshold(
    query: int, queries: CodedQueries, limits: Limits, scratch: Scratch, table: Table
) -> None:
    reach = min(queries.slope * table.distances[query, -1] + queries.margins[query], EVERYTHING)
    scratch.reach[query] = reach if limits.allowance[query] > 0 else DONE
    # |x - q|^2 <= limit, rearranged as x.q - |x|^2 / 2 >= (|q|^2 - limit) / 2.
    limit = (reach + np.sqrt(queries.lead)) ** 2
    scratch.least_dot[query] = np.floor((queries.lead_energy[query] - limit) / 2)


@inline
def _refine(
    tile: Tile,
    pairs: np.ndarray,
    members: np.ndarray,
    passed: int,
    queries: CodedQueries,
    limits: Limits,
    scratch: Scratch,
    table: Table,
) -> None:
    """Take the pairs that passed the lead test through the last two tests, a batch at a time."""
    count = 0
    for i in range(passed):
        slot = np.uint32(scratch.passed[i])
        count = list_pairs(scratch.chosen[slot], scratch.masks[slot], scratch.waiting, count)
        if count >= BATCH or i == passed - 1:
            scratch.counts[_CODE_TESTS] += count
            count = test_codes(pairs, members, count, queries, scratch)
            _verify(tile, members, scratch.waiting[:count], queries, limits, scratch, table)
            count = 0


@inline
def _verify(
    tile: Tile,
    members: np.ndarray,
    candidates: np.ndarray,
    queries: CodedQueries,
    limits: Limits,
    scratch: Scratch,
    table: Table,
) -> None:
    for pair in candidates:
        prefetch_patch(tile, members[pair % CELL])
    for pair in candidates:
        query = pair // CELL
        if limits.allowance[query] > 0:
            limits.allowance[query] -= 1
            scratch.counts[_DISTANCES] += 1
            accepted = score(tile, members[pair % CELL], queries.vectors, query, table)
            scratch.counts[_ACCEPTED] += accepted
            if accepted or limits.allowance[query] == 0:
                _set_threshold(query, queries, limits, scratch, table)
