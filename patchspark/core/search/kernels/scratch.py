"""What the tests of a sweep share: the coded queries, and working arrays."""

from typing import NamedTuple

import numpy as np

from patchspark.core.search.kernels.cells import CELL
from patchspark.core.search.kernels.projection import CODE_RADIUS, KEY_WIDTH
from patchspark.jit import inline, simd
from patchspark.jit.system import aligned, round_up

GROUP = 32
"""Cells that share a first box test."""

MEMBERS = GROUP * CELL
"""Within a group, a query and a patch are written as `query * MEMBERS + member`."""

BATCH = 192
"""Pairs go through the last two tests in batches, so that their cache misses overlap."""

EVERYTHING = 2.02 * CODE_RADIUS
DONE = -EVERYTHING
"""Thresholds in code units: one that every patch is within, and one that none is."""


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


class Scratch(NamedTuple):
    reach: np.ndarray
    """By query: its threshold in code units, or DONE once it is done."""
    least_dot: np.ndarray
    code_limit: np.ndarray
    """By query: minus half of the squared distance that whole codes may have."""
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
    verdicts: np.ndarray
    """A bit for each subject of the latest test, 16 to an element."""
    block: np.ndarray
    """The present cell's lead coordinates, pair by pair, then minus half their energy."""
    starts: np.ndarray
    waiting: np.ndarray
    """Pairs that passed the second test."""
    terms: np.ndarray
    """For each of those, 16 numbers whose sum is positive if it fails the third."""
    candidates: np.ndarray
    """Queries and positions, in two rows, that passed the third."""
    distances: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, queries: CodedQueries) -> "Scratch":
        count = len(queries.vectors)
        room, batch = round_up(count, 16) + CELL, BATCH + 2 * CELL
        keys = aligned((KEY_WIDTH + 1, room), np.float32)
        keys[:KEY_WIDTH, :count], keys[:, count:] = queries.keys, 0
        return cls(
            reach=np.full(room, DONE, np.float32),
            least_dot=np.zeros(room, np.int32),
            code_limit=np.zeros(room, np.int32),
            everyone=np.arange(room, dtype=np.int32),
            keys=keys,
            box=np.empty((2, KEY_WIDTH), np.float32),
            nearby=np.zeros(room, np.int32),
            nearby_keys=aligned(keys.shape, np.float32),
            chosen=np.zeros(room, np.int32),
            masks=np.empty(room, np.uint64),
            passed=np.empty(room, np.int32),
            verdicts=np.zeros((room + batch) // 16, np.uint16),
            block=aligned((round_up(queries.lead // 2, 16) + 1, CELL), np.int32),
            starts=np.empty(16, np.int64),
            waiting=np.empty(batch, np.int32),
            terms=aligned((batch, 16), np.int32),
            candidates=np.empty((2, 2 * batch), np.uint32),
            distances=np.empty(2 * batch),
            counts=np.zeros(4, np.int64),
        )


@inline
def select(verdicts: np.ndarray, values: np.ndarray, count: int, selected: np.ndarray) -> int:
    """Copy those of the first `count` values whose bits are set.

    Every test writes its verdicts first and selects afterwards, because a store whose address
    depends on a test can hold up all later loads.
    """
    verdicts[np.uint64(count >> 4)] &= (1 << (count & 15)) - 1
    kept = 0
    for start in range(0, count, 16):
        mask = np.int64(verdicts[np.uint64(start >> 4)])
        kept = simd.append(simd.load(values, start, 16), mask, selected, kept)
    return kept
