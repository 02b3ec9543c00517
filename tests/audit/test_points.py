"""The search among loose vectors, against SciPy."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from patchspark.core.search.matches import Matches
from patchspark.core.search.points import PointSearcher, search_axes


@pytest.mark.parametrize("count", [70, 128, 3001])
def test_the_nearest_within_a_radius_are_those_of_a_brute_force(count):
    random = np.random.default_rng(count)
    mixing = random.normal(size=(29, 29)) / np.arange(1, 30)[:, None] / 8
    queries, points = ((random.normal(size=(n, 29)) @ mixing).astype("f4") for n in (200, count))
    places, axes = random.permutation(count) * 1000, search_axes(queries)
    distances = cdist(queries, points)
    nearest = np.argsort(distances, axis=1)[:, :3]
    expected = np.take_along_axis(distances, nearest, axis=1)
    radius = expected.mean()

    searcher, best = PointSearcher(queries @ axes), Matches.empty(200, 3, radius)
    for part in (slice(0, 5), slice(5, None)):
        best = searcher.improve(best, points[part] @ axes, places[part])
    np.testing.assert_array_equal(best.found, expected <= radius)
    np.testing.assert_array_equal(best.places[best.found], places[nearest][best.found])
    np.testing.assert_allclose(best.distances, expected.clip(max=radius), atol=1e-5)
