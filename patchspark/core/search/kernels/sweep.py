"""The exact search of one tile: four tests of rising cost, none of which rejects a true match.

1. A query against the box of a group of cells, then of each cell.
2. Four queries against a cell's 64 patches, on the lead of their codes, in registers.
3. One query against one patch, on their whole codes.
4. The true distance.

docs/exact-search.md proves the bounds and their margins.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from patchspark.core.search.kernels.boxes import near_box, near_group
from patchspark.core.search.kernels.cells import CELL, Cells
from patchspark.core.search.kernels.codes import (
    list_pairs,
    pack,
    test_codes,
    test_leads,
)
from patchspark.core.search.kernels.distance import Tile, measure, place_of, prefetch_patch
from patchspark.core.search.kernels.scratch import (
    BATCH,
    DONE,
    EVERYTHING,
    GROUP,
    MEMBERS,
    CodedQueries,
    Scratch,
)
from patchspark.core.search.kernels.topk import Table, offer, prefetch_row
from patchspark.jit import inline, kernel
from patchspark.jit.system import clock, prefetch, scattered

_AHEAD = 4
"""How many candidates early a patch is fetched."""

_FREE_MISSES = 4
"""While thresholds are falling, even a perfect bound measures a few patches for each it keeps."""

FINISHED, OUT_OF_TIME, TOO_LOOSE = range(3)

_scattered_groups = lru_cache(64)(scattered)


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
    groups = _scattered_groups(-(-len(cells.sizes) // GROUP))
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
    counts, candidates, outcome = scratch.counts, 0, FINISHED
    for query in range(len(queries.vectors)):
        _set_threshold(query, queries, limits, scratch, table)
    for step in range(len(groups)):
        first = groups[step] * GROUP
        boxes, sizes = cells.boxes[first : first + GROUP], cells.sizes[first : first + GROUP]
        members = cells.members[first * CELL :]
        nearby, waiting = near_group(boxes, limits.key_reach, scratch), 0
        for cell in range(len(boxes) if nearby else 0):
            keys, passed, listed = scratch.nearby_keys, 0, 0
            chosen = near_box(boxes[cell], keys, scratch.nearby, nearby, scratch, scratch.chosen)
            if chosen:
                pack(pairs, members[cell * CELL :], queries.lead // 2, scratch)
                counts[_LEAD_TESTS] += chosen * CELL
                following = members[min(cell + 1, len(boxes) - 1) * CELL :]
                passed = test_leads(chosen, sizes[cell], queries, scratch, pairs, following)
            while True:
                while listed < passed and waiting < BATCH:
                    waiting = list_pairs(listed, cell, sizes[cell], scratch, waiting)
                    listed += 1
                if waiting < (BATCH if cell + 1 < len(boxes) else 1):
                    break
                counts[_CODE_TESTS] += waiting
                near, waiting = test_codes(pairs, members, waiting, queries, scratch), 0
                candidates = _admit(members, near, limits, scratch, candidates)
                if candidates >= BATCH // 2:
                    _verify(tile, candidates, queries, limits, scratch, table)
                    candidates = 0
        if step + 1 < len(groups) and clock() > limits.stop_at:
            outcome = OUT_OF_TIME
            break
        if counts[_DISTANCES] - _FREE_MISSES * counts[_ACCEPTED] > limits.waste:
            outcome = TOO_LOOSE
            break
    _verify(tile, candidates, queries, limits, scratch, table)
    return outcome


@inline
def _set_threshold(
    query: int, queries: CodedQueries, limits: Limits, scratch: Scratch, table: Table
) -> None:
    reach = min(queries.slope * table.distances[query, -1] + queries.margins[query], EVERYTHING)
    scratch.reach[query] = reach if limits.allowance[query] > 0 else DONE
    # |x - q|^2 <= limit, rearranged as x.q - |x|^2 / 2 >= (|q|^2 - limit) / 2.
    limit = (reach + np.sqrt(queries.lead)) ** 2
    scratch.least_dot[query] = np.floor((queries.lead_energy[query] - limit) / 2)
    rounding = np.sqrt(2.0 * queries.pairs.shape[1])
    scratch.code_limit[query] = -np.ceil((reach + rounding) ** 2 / 2)


@inline
def _admit(members: np.ndarray, count: int, limits: Limits, scratch: Scratch, total: int) -> int:
    """Add the waiting pairs to the `total` candidates, as far as their queries may spend."""
    for i in range(count):
        query, member = divmod(np.uint32(scratch.waiting[i]), np.uint32(MEMBERS))
        if limits.allowance[query] > 0:
            limits.allowance[query] -= 1
            scratch.candidates[0, total], scratch.candidates[1, total] = query, members[member]
            total += 1
        else:
            scratch.reach[query] = DONE
    return total


@inline
def _verify(
    tile: Tile, count: int, queries: CodedQueries, limits: Limits, scratch: Scratch, table: Table
) -> None:
    """Measure the candidates, all before any is judged, so that no branch waits for a distance."""
    asking, positions, distances = scratch.candidates[0], scratch.candidates[1], scratch.distances
    scratch.counts[_DISTANCES] += count
    length, k = queries.vectors.shape[1], table.distances.shape[1]
    for i in range(-_AHEAD, count):
        if i + _AHEAD < count:
            prefetch_patch(tile, positions[i + _AHEAD])
            prefetch(table.distances, (asking[i + _AHEAD] + 1) * k - 1)
            for sample in range(0, length, 16):
                prefetch(queries.vectors, asking[i + _AHEAD] * length + sample)
        if i >= 0:
            distances[i] = measure(tile, positions[i], queries.vectors, asking[i])
    for i in range(count):
        if distances[i] <= table.distances[asking[i], -1]:
            prefetch_row(table, asking[i])
    for i in range(count):
        if distances[i] <= table.distances[asking[i], -1]:
            place = place_of(tile, positions[i])
            scratch.counts[_ACCEPTED] += offer(table, asking[i], distances[i], place)
            _set_threshold(asking[i], queries, limits, scratch, table)
