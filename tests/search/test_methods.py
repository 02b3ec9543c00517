from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import norm

from patchspark import InputError, SearchOptions
from patchspark.core.search.kernels.hashing import hash_vectors
from patchspark.core.search.methods.lsh import hash_family, table_widths
from patchspark.options.search import FEATURES, METHODS
from tests.pictures import photo
from tests.search.reference import Case, assert_same, patches_of

every_feature = pytest.mark.parametrize("feature", [*FEATURES, "tests.search.reference:edges"])
every_metric = pytest.mark.parametrize("metric", ["l2", "l1"])


def photos(options, count=40):
    return Case([photo(n, 130, 170) for n in range(2)], photo(9), options, count)


@every_feature
@every_metric
def test_exact_and_kdtree_find_the_same_true_matches(feature, metric):
    case = Case.mixed(SearchOptions(k=15, feature=feature, metric=metric, patch_size=5))
    matches = case.search().matches
    case.check_exact(matches)
    assert_same(case.search(replace(case.options, method="kdtree")).matches, matches)


@every_feature
@every_metric
@pytest.mark.parametrize("method", ["exact", "kdtree"])
def test_eps_bounds_every_rank(method, feature, metric):
    case = Case.mixed(SearchOptions(k=15, method=method, feature=feature, metric=metric, eps=0.5))
    matches = case.search().matches
    case.check_honest(matches)
    assert matches.found.all()
    assert (matches.distances <= 1.5 * case.best() + 1e-4).all()


def test_eps_saves_distances():
    case = photos(SearchOptions(k=10))
    loose = case.search(replace(case.options, eps=0.5))
    assert loose.tally.distances < case.search().tally.distances / 2


@every_feature
@every_metric
@pytest.mark.parametrize("method", ["lsh", "adaptive-lsh"])
def test_lsh_reports_true_distances_and_finds_a_copy(method, feature, metric):
    options = SearchOptions(k=15, method=method, feature=feature, metric=metric)
    case = Case([photo(1), photo(2)], photo(2), options)
    matches = case.search().matches
    case.check_honest(matches)
    assert (matches.distances[:, 0] < 1e-4).all()


def test_lsh_with_an_ample_budget_searches_exactly_its_buckets():
    options = SearchOptions(k=4000, method="adaptive-lsh", widths=(2.0, 5.0), budget=10**9)
    case = Case([photo(1)], photo(2), options)
    family = hash_family(options, 108)

    def buckets(vectors):
        projections = (vectors @ family.lines[:, :40]).reshape(len(vectors), 2, 20)
        return np.floor(projections / np.array([[2], [5]]) + family.offsets)

    stored = buckets(patches_of(photo(1), options).reshape(-1, 108))
    sizes = (buckets(case.queries.vectors)[:, None] == stored).all(axis=3).any(axis=2).sum(axis=1)
    assert 0 < sizes.mean() < len(stored) / 2
    np.testing.assert_allclose(case.search().matches.found.sum(axis=1), sizes, atol=1)


@every_metric
@pytest.mark.parametrize("ratio", [0.5, 1, 4])
def test_the_collision_rate_follows_the_p_stable_formula(metric, ratio):
    """Datar, Immorlica, Indyk and Mirrokni (2004), section 4, with ratio = width / distance."""
    if metric == "l2":
        lost = 2 / (np.sqrt(2 * np.pi) * ratio) * (1 - np.exp(-(ratio**2) / 2))
        expected = 1 - 2 * norm.cdf(-ratio) - lost
    else:
        expected = 2 * np.arctan(ratio) / np.pi - np.log(1 + ratio**2) / (np.pi * ratio)
    random, rates = np.random.default_rng(0), []
    for seed in range(40):
        options = SearchOptions(
            method="lsh", metric=metric, hashes=1, tables=64, widths=(ratio,), seed=seed
        )
        # Near zero, where truncating instead of flooring would show.
        points, steps = random.normal(size=(2, 30, 48)) * 0.02
        steps /= np.linalg.norm(steps, int(metric[1]), axis=1, keepdims=True)
        family = hash_family(options, 48)
        here, there = (hash_vectors(np.float32(p), family).keys for p in (points, points + steps))
        rates.append((here == there).mean())
    assert np.mean(rates) == pytest.approx(expected, abs=0.015)


def test_the_default_tables_are_the_papers():
    options = SearchOptions(method="adaptive-lsh")
    np.testing.assert_allclose(table_widths(options, 108), [1, 5, 10, 40])
    assert hash_family(options, 108).offsets.shape == (4, 20)


def test_adaptive_lsh_is_far_better_than_chance():
    case = photos(SearchOptions(k=10, method="adaptive-lsh"))
    found = case.search()
    assert found.tally.distances < 0.015 * found.tally.patches * 40
    assert found.matches.found[:, 0].all()
    assert (found.matches.distances <= case.best()[:, -1:] + 1e-6).mean() > 0.3


@every_metric
@pytest.mark.parametrize("method", METHODS)
def test_a_budget_is_kept_and_repeatable(method, metric):
    case = photos(SearchOptions(k=10, method=method, metric=metric, budget=50))
    found = case.search()
    case.check_honest(found.matches)
    assert 0 < found.tally.distances <= 50 * 40 * 2
    assert_same(case.search(order=[1, 0]).matches, found.matches)


@every_metric
@pytest.mark.parametrize("method", METHODS)
def test_a_deadline_keeps_what_was_found_and_gives_every_query_a_share(method, metric):
    lsh = {"budget": 10**6} if method.endswith("lsh") else {}
    case = photos(SearchOptions(k=10, method=method, metric=metric, deadline=1e-9, **lsh))
    found = case.search()
    case.check_honest(found.matches)
    assert found.tally.cut_short == {0, 1}
    assert found.matches.found[:, 0].mean() > 0.9
    assert not case.search(replace(case.options, deadline=600)).tally.cut_short


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"method": "lsh", "eps": 0.1}, "lsh does not support `eps`"),
        ({"method": "kdtree", "device": "cuda"}, "cuda supports only"),
        ({"method": "lsh", "widths": (1, 2)}, "one width"),
        ({"method": "adaptive-lsh", "widths": (1, 2), "tables": 3}, "one width for each table"),
    ],
)
def test_unsupported_combinations_are_refused_by_name(settings, named):
    with pytest.raises(InputError, match=named):
        SearchOptions(**settings)


def test_adaptive_lsh_answers_a_query_that_is_far_from_everything():
    options = SearchOptions(k=1, method="adaptive-lsh", feature="rgb", patch_size=32)
    case = Case([photo(1) // 8], 255 - photo(2) // 8, options)
    assert case.search().matches.found.all()
    assert not case.search(replace(options, widths=(1, 5, 10, 40))).matches.found.any()
