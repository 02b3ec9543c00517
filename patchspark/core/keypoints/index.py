"""Finds the nearest vectors in about constant time, however many are stored.

A vector's bucket is the signs of its first components, and there are about as many buckets as
vectors. A probe looks in its own bucket, and in those that it would be in if its smallest
components had the other sign (multi-probe hashing: Lv et al., 2007).
"""

from typing import Any

import numpy as np
from numba import types

from patchspark.core.keypoints.describe import DIMENSIONS, LENGTH
from patchspark.jit import allocating_kernel, inline
from patchspark.jit.simd import Code, Vector, load, operation, sum_lanes
from patchspark.jit.system import prefetch

_BUCKET = 4
"""Vectors in an average bucket, at most."""
_CROWD = 48
"""The most that a probe reads of one bucket."""
_AHEAD = 4
_DOUBTS = 8
"""How many of a probe's smallest components may have the wrong sign."""
_CHANGES = np.array(
    sorted(range(1 << _DOUBTS), key=lambda s: sum(i + 1.5 for i in range(_DOUBTS) if s >> i & 1))
)
"""Sets of those components, as bits, from the likeliest to be wrong."""


def sign_keys(vectors: np.ndarray) -> np.ndarray:
    """The signs of each vector as 32 bits, of which the first component's is the highest."""
    blocks = np.array_split(vectors, len(vectors) // 2**16 + 1)  # The signs take a byte each.
    return np.concatenate([np.packbits(block < 0).view(">u4") for block in blocks], dtype=np.uint32)


class Index:
    """Stores int8 vectors. It can be pickled, and threads may share it.

    If all the vectors are known to share their first `settled` signs, those are not hashed.
    """

    def __init__(self, vectors: np.ndarray, settled: int = 0) -> None:
        keys = sign_keys(vectors) << np.uint32(settled)
        # One sort of keys and rows together is several times quicker than a stable `argsort`.
        pairs = np.empty((len(keys), 2), "<u4")
        pairs[:, 0], pairs[:, 1] = np.arange(len(keys), dtype=np.uint32), keys
        pairs.view("<u8").ravel().sort()
        self._rows, self._keys = pairs[:, 0].astype(np.int32), pairs[:, 1].astype(np.uint32)
        del pairs
        self._vectors = vectors.take(self._rows, axis=0)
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
        places = np.full((len(vectors), k), -1, np.int32)
        distances = np.full((len(vectors), k), 2**30, np.int32)
        _nearest(
            (self._keys, self._vectors, self._starts, self._settled, self._bits),
            _CHANGES[(1 << min(self._bits, _DOUBTS)) > _CHANGES][:probes],
            np.ascontiguousarray(vectors),
            keys,
            # Probes in bucket order find most of what they read in the cache.
            np.argsort((keys >> np.uint32(16)).astype(np.uint16), kind="stable"),
            (places, distances),
        )
        rows = np.where(places < 0, places, self._rows[places]) if len(self) else places
        return rows, np.where(rows < 0, np.inf, distances / LENGTH**2).astype(np.float32)


@allocating_kernel
def _nearest(
    stored: tuple,
    changes: np.ndarray,
    vectors: np.ndarray,
    keys: np.ndarray,
    order: np.ndarray,
    found: tuple[np.ndarray, np.ndarray],
) -> None:
    """Fill in the places of the nearest in the sorted vectors, and their distances."""
    stored_keys, stored_vectors, starts, settled, bits = stored
    places, distances = found
    doubts, probed = np.empty(_DOUBTS, np.int32), np.empty((_AHEAD, len(changes)), np.int64)
    spans = np.empty((_AHEAD, len(changes), 2), np.int64)
    # Each step asks memory for what the next will read, for a few vectors at a time.
    for first in range(0, len(order), _AHEAD):
        batch = order[first : first + _AHEAD]
        for i in range(len(batch)):
            _smallest(vectors[batch[i]], settled, bits, doubts)
            _probed_keys(keys[batch[i]], doubts, changes, probed[i])
            for probe in range(len(changes)):
                prefetch(starts, probed[i, probe] >> (32 - bits))
        for i in range(len(batch)):
            for probe in range(len(changes)):
                start, end = _span(stored_keys, starts, probed[i, probe], bits)
                spans[i, probe, 0], spans[i, probe, 1] = start, end
                for place in range(start, min(end, start + 8), 2):
                    prefetch(stored_vectors, place * DIMENSIONS)
        for i in range(len(batch)):
            _scan(
                vectors[batch[i]], stored_vectors, spans[i], places[batch[i]], distances[batch[i]]
            )


@inline
def _probed_keys(key: int, doubts: np.ndarray, changes: np.ndarray, probed: np.ndarray) -> None:
    probed[:] = key
    for doubt in range(_DOUBTS):
        bit = 31 - (doubts[doubt] & 31)
        for probe in range(len(changes)):
            probed[probe] ^= (changes[probe] >> doubt & 1) << bit


@inline
def _span(keys: np.ndarray, starts: np.ndarray, key: int, bits: int) -> tuple[np.int64, np.int64]:
    """What to read of a key's bucket. A crowded one is sorted, and is read around the key."""
    start, end = np.int64(starts[key >> (32 - bits)]), np.int64(starts[(key >> (32 - bits)) + 1])
    if end - start <= _CROWD:
        return start, end
    low, length = start, end - start
    while length > 1:
        low += length // 2 * (keys[low + length // 2] < key)
        length -= length // 2
    start = min(max(start, low - _CROWD // 3), end - _CROWD)
    return start, start + _CROWD


@inline
def _scan(
    vector: np.ndarray,
    stored: np.ndarray,
    spans: np.ndarray,
    places: np.ndarray,
    distances: np.ndarray,
) -> None:
    own = _widened(load(vector, 0, DIMENSIONS))
    for probe in range(len(spans)):
        for place in range(spans[probe, 0], spans[probe, 1]):
            difference = own - _widened(load(stored, place * DIMENSIONS, DIMENSIONS))
            distance = sum_lanes(difference * difference)
            if distance < distances[-1]:
                _insert(places, distances, place, distance)


@inline
def _smallest(vector: np.ndarray, settled: int, bits: int, doubts: np.ndarray) -> None:
    """List the smallest of the hashed components in order, each as its size * 32 + its bit."""
    doubts[:] = 1 << 20
    for bit in range(bits):
        entry = np.int32(abs(np.int32(vector[settled + bit])) * 32 + bit)
        for place in range(_DOUBTS):
            doubts[place], entry = min(doubts[place], entry), max(doubts[place], entry)


@operation(lambda vector: Vector(types.int32, vector.lanes))
def _widened(code: Code, vector: Any) -> Any:
    return code.builder.sext(vector, code.result_type)


@inline
def _insert(rows: np.ndarray, distances: np.ndarray, row: int, distance: int) -> None:
    place = len(rows) - 1
    while place and distances[place - 1] > distance:
        rows[place], distances[place] = rows[place - 1], distances[place - 1]
        place -= 1
    rows[place], distances[place] = row, distance
