"""Anchors: k-means centres that sort patches by their shape."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from patchspark.core.restore.planes import Floats, Indices
from patchspark.jit import kernel
from patchspark.jit.simd import WIDE, dot_pairs, load, maximum, splat, store

PRECISION = 256
"""Keys and anchors are compared in steps of one part in this many. Their length is below 2."""

# With both sides multiples of 64, a score's low 12 bits are free to carry the anchor's number.
_SPARE = 64
MOST_ANCHORS = _SPARE**2
_ITERATIONS = 8


def nearest_anchor(keys: Floats, anchors: Floats) -> Indices:
    """Return the index of the anchor nearest to each key."""
    numbers = np.resize(np.arange(len(anchors)), -(-len(anchors) // 4) * 4)
    steps = np.rint(np.pad(anchors[numbers], ((0, 0), (0, anchors.shape[1] % 2))) * PRECISION)
    offsets = numbers - np.square(steps).sum(axis=1).astype(np.int64) // 2 * MOST_ANCHORS
    pairs = (steps * _SPARE).astype(np.int16).view(np.int32)
    staged = np.zeros((pairs.shape[1], WIDE, 2), np.int16)
    best = np.empty(len(keys) + WIDE, np.int32)
    _best_scores(keys, pairs, offsets.astype(np.int32), staged, staged.view(np.int32), best)
    return (best[: len(keys)] % MOST_ANCHORS).astype(np.intp)


def find_anchors(keys: Floats, count: int) -> Floats:
    """Run Lloyd's k-means on shuffled keys, starting from the first `count` of them."""
    anchors = keys[:count].copy()
    positions = np.arange(len(keys))
    for _ in range(_ITERATIONS):
        labels = nearest_anchor(keys, anchors)
        membership = sparse.csr_array(
            (np.ones(len(keys)), (labels, positions)), shape=(len(anchors), len(keys))
        )
        sizes = np.bincount(labels, minlength=len(anchors))
        used = sizes > 0
        anchors[used] = (membership @ keys)[used] / sizes[used, None]
    return (np.rint(anchors * PRECISION) / PRECISION).astype(np.float32)


@kernel
def _best_scores(
    keys: Floats,
    anchors: NDArray[np.int32],
    offsets: NDArray[np.int32],
    staged: NDArray[np.int16],
    staged_pairs: NDArray[np.int32],
    best: NDArray[np.int32],
) -> None:
    """Each lane holds one key, and meets four anchors at a time."""
    for start in range(0, len(keys), WIDE):
        for lane in range(min(WIDE, len(keys) - start)):
            for place in range(keys.shape[1]):
                step = np.int32(np.rint(keys[start + lane, place] * np.float32(PRECISION)))
                staged[place >> 1, lane, place & 1] = step * _SPARE
        top = splat(np.int32(-(2**31)), WIDE)
        for at in range(0, len(anchors), 4):
            first, second = splat(offsets[at], WIDE), splat(offsets[at + 1], WIDE)
            third, fourth = splat(offsets[at + 2], WIDE), splat(offsets[at + 3], WIDE)
            for pair in range(anchors.shape[1]):
                lanes = load(staged_pairs, pair * WIDE, WIDE)
                first += dot_pairs(lanes, anchors[at, pair])
                second += dot_pairs(lanes, anchors[at + 1, pair])
                third += dot_pairs(lanes, anchors[at + 2, pair])
                fourth += dot_pairs(lanes, anchors[at + 3, pair])
            top = maximum(top, maximum(maximum(first, second), maximum(third, fourth)))
        store(best, start, top)
