"""Looks queries up in a tile's hash tables, and spends each one's budget on its buckets.

A wide bucket holds most of an image, so what matters is which of its members are measured. A
bucket is sorted by the signs of three projections and then by length. Among the members nearest
the query in that order, those are taken whose projections most often have the query's signs. With
enough budget, that is the whole bucket.
"""

from typing import NamedTuple

import numpy as np

from patchspark.core.search.kernels.distance import Tile, all_positions, prefetch_patch, score
from patchspark.core.search.kernels.hashing import SKETCH_BITS, Hashed
from patchspark.core.search.kernels.topk import Table
from patchspark.jit import inline, kernel, simd
from patchspark.jit.system import clock, count_set

# From its low end, a sort key holds a position, a length, some signs, a hash key and a round.
_POSITION_BITS, _LENGTH_BITS, _SIGN_BITS, _KEY_BITS = 19, 14, 3, 24
_BUCKET_SPAN = 1 << (_POSITION_BITS + _LENGTH_BITS + _SIGN_BITS)
_ROUND_SPAN = _BUCKET_SPAN << _KEY_BITS
_WINDOW = 20
"""The members of a bucket that are ranked, for each distance in the budget."""
_SHARES = (0.5, 2.0)
"""The most promising members are taken first. Then, as tables share members, more than enough."""
_SAMPLES = 128
_AHEAD = 8


class HashTables(NamedTuple):
    """Each array has a row for each table, in the order of its sort keys."""

    entries: np.ndarray
    positions: np.ndarray
    lengths: np.ndarray
    sketches: np.ndarray
    """Shape (tables, 2, patches)."""


class _Scratch(NamedTuple):
    order: np.ndarray
    """The queries by length, so that each finds its windows still in the cache."""
    windows: np.ndarray
    estimates: np.ndarray
    samples: np.ndarray
    shortlist: np.ndarray
    seen_by: np.ndarray


def build_tables(tile: Tile, hashed: Hashed, rounds: int) -> HashTables:
    """The patches are dealt into rounds, each about three times the size of all before it."""
    positions = all_positions(tile)
    shape = (len(hashed.keys), len(positions) + 32)
    tables = HashTables(
        np.empty((shape[0], len(positions)), np.int64),
        np.zeros(shape, np.int32),
        np.zeros(shape, np.float32),
        np.zeros((shape[0], 2, shape[1]), np.int32),
    )
    _fill_entries(hashed, positions, rounds, tables.entries)
    tables.entries.sort(axis=1)
    _fill_members(hashed, tables)
    return tables


def probe(
    tile: Tile,
    tables: HashTables,
    round_: int,
    queries: Hashed,
    vectors: np.ndarray,
    budgets: np.ndarray,
    last_resort: bool,
    stop_at: float,
    table: Table,
) -> tuple[int, bool]:
    """One round for every query. Gives the distances computed, and whether it finished in time.

    As a `last_resort`, a query whose buckets are all empty is given the widest table's others.
    """
    count, patches = tables.entries.shape
    longest = min(patches, _WINDOW * int(budgets.max())) + 32
    scratch = _Scratch(
        np.argsort(queries.lengths),
        np.empty((count, 2), np.int64),
        np.empty((count, longest), np.float32),
        np.empty(_SAMPLES + count + 16, np.float32),
        np.empty((count + 1) * longest, np.int32),
        np.full(tile.rows * tile.pitch, -1, np.int32),
    )
    return _probe(
        tile, tables, round_, queries, vectors, budgets, last_resort, stop_at, scratch, table
    )


@inline
def _entry(hashed: Hashed, index: int, number: int, round_: int) -> int:
    """The sort key in table `number`, without a position. A float's bits sort as it does."""
    bucket = round_ << _KEY_BITS | (hashed.keys[number, index] & 0xFFFFFFFF) >> (32 - _KEY_BITS)
    signs = hashed.sketches[0, index] >> (number * _SIGN_BITS % 29) & ((1 << _SIGN_BITS) - 1)
    length = np.float32(hashed.lengths[index]).view(np.int32) >> (31 - _LENGTH_BITS)
    return ((bucket << _SIGN_BITS | signs) << _LENGTH_BITS | length) << _POSITION_BITS


@kernel
def _fill_entries(hashed: Hashed, positions: np.ndarray, rounds: int, entries: np.ndarray) -> None:
    for i in range(len(positions)):
        position = positions[i]
        lot, round_ = position * 0x9E3779B1 & 0xFFFFFFFF, 0
        for earlier in range(1, rounds):
            round_ += lot >= 1 << (32 - 2 * earlier)
        for number in range(len(entries)):
            entries[number, i] = _entry(hashed, position, number, round_) | position


@kernel
def _fill_members(hashed: Hashed, tables: HashTables) -> None:
    for number in range(len(tables.entries)):
        for i in range(tables.entries.shape[1]):
            position = tables.entries[number, i] & ((1 << _POSITION_BITS) - 1)
            tables.positions[number, i] = position
            tables.lengths[number, i] = hashed.lengths[position]
            tables.sketches[number, 0, i] = hashed.sketches[0, position]
            tables.sketches[number, 1, i] = hashed.sketches[1, position]


@kernel
def _probe(
    tile: Tile,
    tables: HashTables,
    round_: int,
    queries: Hashed,
    vectors: np.ndarray,
    budgets: np.ndarray,
    last_resort: bool,
    stop_at: float,
    scratch: _Scratch,
    table: Table,
) -> tuple[int, bool]:
    distances = 0
    for step in range(len(vectors)):
        query = scratch.order[step]
        if budgets[query] == 0:
            continue
        if step % 8 == 0 and clock() > stop_at:
            return distances, False
        ranked = 0
        for number in range(len(tables.entries)):
            _find_window(
                tables, number, round_, queries, query, budgets[query], _BUCKET_SPAN, scratch
            )
            ranked += _estimate(tables, number, queries, query, scratch)
        if ranked == 0 and last_resort:
            widest = len(tables.entries) - 1
            _find_window(
                tables, widest, round_, queries, query, budgets[query], _ROUND_SPAN, scratch
            )
            ranked = _estimate(tables, widest, queries, query, scratch)
        count = 0
        for share in _SHARES:
            cutoff = _cutoff(int(share * budgets[query]) + 1, ranked, scratch)
            count = _shortlist(tables, query, cutoff, count, budgets[query], scratch)
        for i in range(-_AHEAD, count):
            if i + _AHEAD < count:
                prefetch_patch(tile, scratch.shortlist[i + _AHEAD])
            if i >= 0:
                score(tile, scratch.shortlist[i], vectors, query, table)
        distances += count
    return distances, True


@inline
def _first_at_least(entries: np.ndarray, wanted: int, start: int, stop: int) -> int:
    count = stop - start
    while count > 0:
        half = (count + 1) // 2
        start += half * (entries[np.uint64(start + half - 1)] < wanted)
        count -= half
    return start


@inline
def _find_window(
    tables: HashTables,
    number: int,
    round_: int,
    queries: Hashed,
    query: int,
    budget: int,
    span: int,
    scratch: _Scratch,
) -> None:
    entries, centre = tables.entries[number], _entry(queries, query, number, round_)
    bucket = centre & -span
    first = _first_at_least(entries, bucket, 0, len(entries))
    last = _first_at_least(entries, bucket | (span - 1), first, len(entries))
    size = min(last - first, _WINDOW * budget)
    if size < last - first:
        # Shorter patches are far more common, so a query's neighbours tend to be shorter than it.
        start = _first_at_least(entries, centre, first, last) - 3 * size // 4
        first = min(max(start, first), last - size)
    scratch.windows[number, 0], scratch.windows[number, 1] = first, size


@inline
def _estimate(
    tables: HashTables, number: int, queries: Hashed, query: int, scratch: _Scratch
) -> int:
    """Guess squared distances from two lengths and the angle that the differing signs imply."""
    first, size = scratch.windows[number, 0], scratch.windows[number, 1]
    length, signs = queries.lengths[query], tables.sketches[number]
    weight = length * np.float32((np.pi / SKETCH_BITS) ** 2)
    for i in range(0, size, 16):
        low = simd.load(signs[0], first + i, 16) ^ queries.sketches[0, query]
        high = simd.load(signs[1], first + i, 16) ^ queries.sketches[1, query]
        differing = simd.to_float32(simd.count_bits(low) + simd.count_bits(high))
        lengths = simd.load(tables.lengths[number], first + i, 16)
        estimate = (lengths - length) * (
            lengths - length
        ) + lengths * weight * differing * differing
        simd.store(scratch.estimates[number], i, estimate)
    simd.store(scratch.estimates[number], size, simd.splat(np.float32(np.inf), 32))
    return size


@inline
def _cutoff(wanted: int, ranked: int, scratch: _Scratch) -> np.float32:
    """An estimate that about `wanted` of the `ranked` members are within, judged from a sample."""
    if wanted >= ranked:
        return np.float32(3e38)
    samples, count, step = scratch.samples, 0, -(-ranked // _SAMPLES)
    for number in range(len(scratch.windows)):
        for i in range(0, scratch.windows[number, 1], step):
            samples[count] = scratch.estimates[number, i]
            count += 1
    simd.store(samples, count, simd.splat(np.float32(np.inf), 16))
    low, high = 0, 0x7F000000  # Bisect on the bits of a float.
    for _ in range(14):
        middle, within = (low + high) // 2, 0
        for i in range(0, count, 16):
            bits = simd.as_int32(simd.load(samples, i, 16))
            within += count_set(simd.mask_at_most(bits, middle))
        low, high = (low, middle) if within * ranked >= wanted * count else (middle, high)
    return np.int32(high).view(np.float32)


@inline
def _shortlist(
    tables: HashTables,
    query: int,
    cutoff: np.float32,
    distinct: int,
    budget: int,
    scratch: _Scratch,
) -> int:
    """Add new members within the cutoff, narrowest table first, until there are `budget`."""
    shortlist = scratch.shortlist
    for number in range(len(scratch.windows)):
        first, size = scratch.windows[number, 0], scratch.windows[number, 1]
        estimates, members, count = scratch.estimates[number], tables.positions[number], distinct
        for i in range(0, size, 32):
            low, high = simd.load(estimates, i, 16), simd.load(estimates, i + 16, 16)
            left, right = simd.load(members, first + i, 16), simd.load(members, first + i + 16, 16)
            count = simd.append(left, simd.mask_at_most(low, cutoff), shortlist, count)
            count = simd.append(right, simd.mask_at_most(high, cutoff), shortlist, count)
        for i in range(distinct, count):
            if distinct == budget:
                return distinct
            position = np.uint32(shortlist[i])
            shortlist[np.uint64(distinct)] = position
            distinct += scratch.seen_by[position] != query
            scratch.seen_by[position] = query
    return distinct
