"""What the tests of a sweep share: the coded queries, and working arrays."""

from typing import NamedTuple

import numpy as np

from patchspark.core.search.kernels.cells import CELL
from patchspark.core.search.kernels.projection import CODE_RADIUS, KEY_WIDTH
from patchspark.jit import inline, simd
from patchspark.jit.system import (
    aligned,
    round_up,
)

BATCH = 256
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
    def of(cls, queries: CodedQueries) -> "Scratch":
        count = len(queries.vectors)
        room = round_up(count, 16) + 16
        keys = aligned((KEY_WIDTH + 1, room), np.float32)
        keys[:KEY_WIDTH, :count], keys[:, count:] = queries.keys, 0
        return cls(
            reach=np.full(room, DONE, np.float32),
            least_dot=np.zeros(room, np.int32),
            everyone=np.arange(room, dtype=np.int32),
            keys=keys,
            box=np.empty((2, KEY_WIDTH), np.int16),
            nearby=np.zeros(room, np.int32),
            nearby_keys=np.zeros_like(keys),
            chosen=np.zeros(room, np.int32),
            masks=np.empty(room, np.int64),
            passed=np.empty(room, np.int32),
            excess=np.empty(room + 2 * BATCH, np.float32),
            block=aligned((round_up(queries.lead // 2, 16) + 1, CELL), np.int32),
            starts=np.empty(16, np.int64),
            waiting=np.empty(2 * BATCH, np.uint32),
            counts=np.zeros(4, np.int64),
        )


@inline
def select(excess: np.ndarray, values: np.ndarray, count: int, selected: np.ndarray) -> int:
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
