"""Finds the nearest vectors in about constant time, however many are stored.

A vector's bucket is the signs of its first components, and there are about as many buckets as
vectors. A probe looks in its own bucket, and in those that it would be in if its smallest
components had the other sign (multi-probe hashing: Lv et al., 2007).
"""

import numpy as np

from patchspark.core.keypoints.describe import DIMENSIONS, LENGTH
from patchspark.jit import allocating_kernel, inline
from patchspark.jit.system import prefetch

_BUCKET = 4
"""Vectors in an average bucket, at most."""
_CROWD = 48
"""The most that a probe reads of one bucket."""
_DOUBTS = 8
"""How many of a probe's smallest components may have the wrong sign."""
_CHANGES = np.array(
    sorted(range(1 << _DOUBTS), key=lambda s: sum(i + 1.5 for i in range(_DOUBTS) if s >> i & 1))
)
"""Sets of those components, as bits, from the likeliest to be wrong."""


def sign_keys(vectors: np.ndarray) -> np.ndarray:
    """The signs of each vector as 32 bits, of which the first component's is the highest."""
    return np.packbits(vectors < 0, axis=1).view(">u4")[:, 0].astype(np.uint32)


class Index:
    """Stores int8 vectors. It can be pickled, and threads may share it.

    If all the vectors are known to share their first `settled` signs, those are not hashed.
    """

    def __init__(self, vectors: np.ndarray, settled: int = 0) -> None:
        keys = sign_keys(vectors) << np.uint32(settled)
        self._rows = np.argsort(keys, kind="stable").astype(np.int32)
        self._keys, self._vectors = keys[self._rows], vectors[self._rows]
        self._settled = settled
        self._bits = min(max((len(keys) // _BUCKET).bit_length(), 1), DIMENSIONS - settled)
        counts = np.bincount(self._keys >> np.uint32(32 - self._bits), minlength=1 << self._bits)
        self._starts = np.concatenate([[0], np.cumsum(counts)]).astype(np.int32)

    def __len__(self) -> int:
        return len(self._rows)

    def nearest(
        self, vectors: np.ndarray, k: int, probes: int = 16
    ) -> tuple[np.ndarray, np.ndarray]:
        """For each vector, the rows of the `k` nearest that were found, and their distances.

        A distance is squared, and taken at unit length: 0 to 4. Where fewer were found, the row is
        -1 and the distance infinite. Each vector looks in `probes` buckets, up to 256.
        """
        keys = sign_keys(vectors) << np.uint32(self._settled)
        # Probes in bucket order find most of what they read in the cache.
        rows, distances = _nearest(
            (self._keys, self._vectors, self._rows, self._starts),
            (self._settled, self._bits, k, probes),
            np.ascontiguousarray(vectors),
            keys,
            np.argsort(keys >> np.uint32(16), kind="stable"),
        )
        return rows, np.where(rows < 0, np.inf, distances / LENGTH**2).astype(np.float32)


@allocating_kernel
def _nearest(
    stored: tuple, settings: tuple, vectors: np.ndarray, keys: np.ndarray, order: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    stored_keys, stored_vectors, stored_rows, starts = stored
    settled, bits, k, probes = settings
    rows = np.full((len(vectors), k), -1, np.int32)
    distances = np.full((len(vectors), k), 2**30, np.int32)
    changes = _CHANGES[(1 << min(bits, _DOUBTS)) > _CHANGES][:probes]
    doubts, probed = np.empty(_DOUBTS, np.int64), np.empty(len(changes), np.int64)
    for number in order:
        vector, found, found_distances = vectors[number], rows[number], distances[number]
        _smallest(vector, settled, bits, doubts)
        for probe, change in enumerate(changes):
            key = np.int64(keys[number])
            for doubt in range(_DOUBTS):
                key ^= (change >> doubt & 1) << (31 - (doubts[doubt] & 31))
            probed[probe] = key
            prefetch(stored_vectors, np.int64(starts[key >> (32 - bits)]) * DIMENSIONS)
        for key in probed:
            start, end = starts[key >> (32 - bits)], starts[(key >> (32 - bits)) + 1]
            if end - start > _CROWD:
                # A bucket is sorted by the remaining signs, so the likeliest lie around this key.
                middle = start + np.searchsorted(stored_keys[start:end], key)
                start = min(max(start, middle - _CROWD // 3), end - _CROWD)
                end = start + _CROWD
            for place in range(start, end):
                distance = _distance(vector, stored_vectors[place])
                if distance < found_distances[k - 1]:
                    _insert(found, found_distances, stored_rows[place], distance)
    return rows, distances


@inline
def _smallest(vector: np.ndarray, settled: int, bits: int, doubts: np.ndarray) -> None:
    """List the smallest of the hashed components in order, each as its size * 32 + its bit."""
    doubts[:] = 1 << 20
    for bit in range(bits):
        entry = abs(np.int64(vector[settled + bit])) * 32 + bit
        for place in range(_DOUBTS):
            doubts[place], entry = min(doubts[place], entry), max(doubts[place], entry)


@inline
def _distance(first: np.ndarray, second: np.ndarray) -> int:
    total = np.int32(0)
    for i in range(DIMENSIONS):
        difference = np.int32(np.int32(first[i]) - np.int32(second[i]))
        total = np.int32(total + np.int32(difference * difference))
    return total


@inline
def _insert(rows: np.ndarray, distances: np.ndarray, row: int, distance: int) -> None:
    place = len(rows) - 1
    while place and distances[place - 1] > distance:
        rows[place], distances[place] = rows[place - 1], distances[place - 1]
        place -= 1
    rows[place], distances[place] = row, distance
