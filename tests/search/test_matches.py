from functools import reduce

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from patchspark.core.search.matches import Matches, from_place, to_place
from tests.search.reference import assert_same

K = 5
places = st.sets(st.integers(0, 30))


def table(chosen, k=K):
    """One query's matches. A place always has the same distance, and many places share one."""
    best = sorted((place * 7 % 4, place) for place in chosen)[:k]
    matches = Matches.empty(1, k)
    for slot, (distance, place) in enumerate(best):
        matches.distances[0, slot], matches.places[0, slot] = distance, place
    return matches


@given(st.lists(places, min_size=1, max_size=6), st.randoms())
def test_any_order_and_grouping_give_the_best_of_the_union(parts, random):
    pending = [table(part) for part in parts]
    while len(pending) > 1:
        random.shuffle(pending)
        pending.append(pending.pop().merge(pending.pop()))
    assert_same(pending[0], table(set().union(*parts)))


@given(places, places)
def test_a_repeated_part_counts_once(first, second):
    assert_same(reduce(Matches.merge, map(table, [first, second, first])), table(first | second))


@given(places)
def test_a_merge_keeps_the_limit_of_empty_slots(chosen):
    merged = Matches.empty(1, K, within=1.0).merge(table(chosen))
    assert merged.thresholds[0] <= 1
    near = table({place for place in chosen if place * 7 % 4 <= 1})
    np.testing.assert_array_equal(merged.places, near.places)


corners = st.tuples(st.integers(0, 10**8), st.integers(0, 2**18 - 1), st.integers(0, 2**18 - 1))


@given(corners, corners)
def test_places_sort_as_image_row_and_column(first, second):
    assert tuple(from_place(to_place(*first))) == first
    assert (to_place(*first) < to_place(*second)) == (first < second)
