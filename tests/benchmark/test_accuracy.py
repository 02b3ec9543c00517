import numpy as np
import pytest

from patchspark.core.benchmark.accuracy import Accuracy
from patchspark.core.search.matches import Matches


def table(*rows, first_place=0):
    matches = Matches.empty(len(rows), 4)
    for query, distances in enumerate(rows):
        matches.distances[query, : len(distances)] = distances
        matches.places[query, : len(distances)] = first_place + np.arange(len(distances))
    return matches


def test_accuracy_counts_matches_within_the_true_radius_and_region_compares_the_last():
    truth = table([1, 2, 3, 4], [1, 1, 1, 2])
    found = table([1, 3, 4.5, 5], [1, 1, 1, 2])
    assert Accuracy.of(found, truth).columns() == {
        "match_accuracy": 75,
        "region_difference": 12.5,
        "short_queries": 0,
        "zero_queries": 0,
    }


def test_another_patch_that_ties_is_correct():
    found, truth = table([1, 2, 2, 2], first_place=50), table([1, 2, 2, 2])
    assert Accuracy.of(found, truth).columns()["match_accuracy"] == 100


def test_short_and_zero_queries_are_counted_apart_from_the_region_difference():
    truth = table([1, 2, 3, 4], [0, 0, 0, 1e-8], [1, 1, 1, 1])
    found = table([1], [0, 0, 1, 1], [1, 1, 1, 1.1])
    columns = Accuracy.of(found, truth).columns()
    assert columns["match_accuracy"] == 50
    assert columns["region_difference"] == pytest.approx(10)
    assert (columns["short_queries"], columns["zero_queries"]) == (1, 1)


def test_a_query_is_not_short_if_no_more_matches_exist():
    truth = table([1, 2], [])
    assert list(Accuracy.of(truth, truth).columns().values()) == [100, 0, 0, 0]


def test_sums_weigh_each_query_alike():
    truth = table([1, 2, 3, 4])
    total = Accuracy.of(table([5, 6, 7, 8]), truth) + Accuracy.of(truth, truth)
    assert list(total.columns().values()) == [50, 50, 0, 0]
    assert Accuracy().columns()["region_difference"] is None
