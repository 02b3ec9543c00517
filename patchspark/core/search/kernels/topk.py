"""Sorted top-k tables. A match is a distance and a place, and is ordered by both."""

from typing import NamedTuple

import numpy as np

from patchspark.jit import inline, kernel
from patchspark.jit.system import prefetch, shift_right

SIDE_BITS = 18
"""A place is `image << 36 | row << 18 | col`, so places sort as image, row, column."""

NOWHERE = np.iinfo(np.int64).max
"""The place of an empty slot. Its distance is the farthest that a match may be to enter."""


class Table(NamedTuple):
    """Each query's best matches, in order. Both arrays have shape (queries, k)."""

    distances: np.ndarray
    places: np.ndarray


@inline
def _precedes(distance: float, place: int, other_distance: float, other_place: int) -> bool:
    return (distance < other_distance) | ((distance == other_distance) & (place < other_place))


@inline
def _count_below(distances: np.ndarray, distance: float) -> int:
    """Bisects only a long row: counting fetches its cache lines together, not one by one."""
    start, count = 0, len(distances)
    while count > 128:
        half = count // 2
        start += half * (distances[start + half - 1] < distance)
        count -= half
    rest = distances[start : start + count]
    for i in range(len(rest)):
        start += rest[i] < distance
    return start


@inline
def prefetch_row(table: Table, query: int) -> None:
    """Its end, at least, which every insertion moves."""
    k = table.places.shape[1]
    for slot in range(query * k + max(k - 128, 0), (query + 1) * k, 8):
        prefetch(table.distances, slot)
        prefetch(table.places, slot)


@inline
def offer(table: Table, query: int, distance: float, place: int) -> bool:
    """Insert a match if it is among the query's best. Offering one twice changes nothing."""
    distances, places = table.distances[query], table.places[query]
    k = len(distances)
    if not _precedes(distance, place, distances[k - 1], places[k - 1]):
        return False
    slot = _count_below(distances, distance)
    while distances[slot] == distance and places[slot] < place:
        slot += 1
    if places[slot] == place:
        return False
    shift_right(distances, slot, k - 1 - slot)
    shift_right(places, slot, k - 1 - slot)
    distances[slot], places[slot] = distance, place
    return True


@inline
def _entry(table: Table, query: int, slot: int) -> tuple[float, int]:
    if slot < table.places.shape[1]:
        return table.distances[query, slot], table.places[query, slot]
    return np.inf, NOWHERE


@kernel
def merge(first: Table, second: Table, merged: Table) -> None:
    """Fill `merged` with the best distinct matches of two tables, within both tables' limits."""
    for query in range(len(merged.places)):
        i = j = 0
        for slot in range(merged.places.shape[1]):
            one, two = _entry(first, query, i), _entry(second, query, j)
            distance, place = one if _precedes(one[0], one[1], two[0], two[1]) else two
            merged.distances[query, slot], merged.places[query, slot] = distance, place
            if place != NOWHERE:
                i += one[1] == place
                j += two[1] == place
