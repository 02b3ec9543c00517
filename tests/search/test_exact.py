import os
import platform
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from patchspark import SearchOptions
from patchspark.core.search import tiles
from patchspark.core.search.kernels.distance import all_positions, score_pairs
from patchspark.core.search.matches import from_place
from patchspark.core.search.methods import exact
from patchspark.core.search.methods.base import Effort
from patchspark.core.search.methods.widths import Widths
from patchspark.options.search import FEATURES
from tests.pictures import photo
from tests.search.reference import Case, assert_same, noise, screenshot


def faint(seed, height=48, width=64):
    """Barely any contrast beside a lot, where rounding margins matter most."""
    pixels = 200 + photo(seed, height, width) // 100
    pixels[:6, :6] = noise(seed, 6, 6)[:height, :width]
    return pixels


kinds = st.sampled_from([photo, screenshot, noise, faint])


@given(
    size=st.integers(2, 32),
    k=st.sampled_from([1, 2, 7, 100, 700, 9000]),
    feature=st.sampled_from(FEATURES),
    sigma=st.sampled_from([0.5, 4.0, 20.0]),
    shapes=st.lists(
        st.tuples(kinds, st.integers(7, 50), st.integers(7, 90)), min_size=1, max_size=3
    ),
    query=kinds,
)
def test_exact_search_equals_brute_force(size, k, feature, sigma, shapes, query):
    images = [kind(seed, height, width) for seed, (kind, height, width) in enumerate(shapes)]
    options = SearchOptions(patch_size=size, k=k, feature=feature, sigma=sigma)
    case = Case(images, query(1), options, count=9)
    case.check_exact(case.search().matches)


class EveryPair:
    """Scores everything, with no bound that could go wrong."""

    def __init__(self, vectors):
        self.vectors = vectors

    def search(self, tile, matches, allowance):
        positions = all_positions(tile).astype(np.int64)
        for query in range(len(self.vectors)):
            queries = np.full(len(positions), query)
            score_pairs(tile, positions, self.vectors, queries, matches.table)
        return Effort()


@pytest.mark.parametrize("feature", FEATURES)
@pytest.mark.parametrize("kind", [photo, screenshot, noise, faint])
def test_the_bounds_lose_nothing_down_to_the_last_bit(feature, kind):
    images = [kind(1, 90, 150), faint(2), kind(3, 90, 150), kind(1, 90, 150)]
    case = Case(images, kind(1), SearchOptions(k=20, feature=feature), count=70)
    everything = case.search(searcher=EveryPair(case.queries.vectors))
    assert_same(case.search().matches, everything.matches)


def test_flat_ties_come_in_the_order_of_image_row_and_column():
    flat = [np.full((30, 40, 3), level, np.uint8) for level in (255, 0, 77)]
    case = Case(flat, flat[2], SearchOptions(k=40), count=3)
    found = case.search(order=[2, 0, 1])
    images, rows, cols = from_place(found.matches.places[0])
    assert not images.any()
    assert list(zip(rows, cols, strict=True)) == [divmod(i, 35) for i in range(40)]
    assert not found.matches.distances.any()


def test_flat_areas_are_not_measured_patch_by_patch():
    blank = np.full((300, 300, 3), 255, np.uint8)
    case = Case([blank] * 3, photo(1), SearchOptions(k=5), count=10)
    assert case.search().tally.distances <= 10 * 5 * 3 * 2


def test_most_pairs_are_never_measured():
    case = Case([photo(n, 120, 160) for n in range(4)], photo(9), SearchOptions(k=3), count=50)
    tally = case.search().tally
    assert tally.distances < 0.02 * tally.patches * 50


@pytest.mark.parametrize("feature", ["highband", "normalized-gray", "rgb"])
def test_tiles_strips_and_image_order_do_not_change_the_result(monkeypatch, feature):
    images = [photo(1, 100, 210), screenshot(2, 100, 210), photo(1, 100, 210)]
    case = Case(images, screenshot(3), SearchOptions(k=30, feature=feature))
    whole = case.search().matches
    monkeypatch.setattr(tiles, "TILE_SIDE", 23)
    monkeypatch.setattr(exact, "_CODE_MEMORY", 1 << 16)
    assert_same(case.search(order=[2, 1, 0]).matches, whole)


def test_a_smaller_k_gives_a_prefix():
    large, small = (Case.mixed(SearchOptions(k=k)).search().matches for k in (60, 11))
    np.testing.assert_array_equal(small.places, large.places[:, :11])


def test_codes_that_are_far_too_short_are_widened_at_once():
    case = Case([noise(1, 200, 200)], noise(2), SearchOptions(patch_size=8, k=2), count=30)
    searcher = exact.ExactSearcher(case.queries.vectors, case.options)
    searcher._widths = Widths(192, 32, 8)
    found = case.search(searcher=searcher)
    case.check_exact(found.matches)
    assert found.tally.distances < 0.2 * found.tally.patches * 30


@pytest.mark.parametrize("method", ["exact", "kdtree"])
def test_per_source_limits_each_image(method):
    case = Case.mixed(SearchOptions(k=7, per_source=3, method=method))
    case.check_exact(case.search().matches)


@pytest.mark.parametrize("feature", ["highband", "normalized"])
def test_the_torch_searcher_agrees_to_the_last_bit(feature):
    pytest.importorskip("torch")
    from patchspark.core.search.methods.gpu import TorchSearcher

    case = Case.mixed(SearchOptions(k=25, feature=feature))
    searcher = TorchSearcher(case.queries.vectors, replace(case.options, device="cpu"))
    assert_same(case.search(searcher=searcher).matches, case.search().matches)


ON_ANOTHER_CPU = """
import sys
import numpy as np
from patchspark import SearchOptions
from tests.search.reference import Case

for settings in ({"method": "adaptive-lsh"}, {"patch_size": 9}):
    case = Case.mixed(SearchOptions(deadline=1, **settings))
    found = case.search()
    assert not found.tally.cut_short, "compiling was held against the deadline"
    case.check_honest(matches := found.matches)
case.check_exact(matches)
np.save(sys.argv[1], matches.distances)
"""


@pytest.mark.parametrize(
    ("cpu", "features"), [("haswell", "+avx2,+fma,+bmi,+bmi2,+popcnt"), ("generic", "")]
)
def test_other_cpus_give_the_same_bits(tmp_path, cpu, features):
    if cpu == "haswell" and platform.machine() != "x86_64":
        pytest.skip("this machine cannot run x86 code")
    target = {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features}
    command = [sys.executable, "-c", ON_ANOTHER_CPU, tmp_path / "distances.npy"]
    subprocess.run(command, env=os.environ | target, check=True)
    here = Case.mixed(SearchOptions(patch_size=9)).search().matches
    np.testing.assert_array_equal(np.load(tmp_path / "distances.npy"), here.distances)
