import os
import platform
import subprocess
import sys
from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from patchspark import SearchOptions
from patchspark.core.search import tiles
from patchspark.core.search.matches import from_place
from patchspark.core.search.methods import exact, spectral
from patchspark.core.search.methods.direct import DirectSearcher
from patchspark.core.search.methods.widths import Widths
from patchspark.options.search import FEATURES
from tests.pictures import photo
from tests.search.reference import Case, EveryPair, assert_same, faint, noise, screenshot

WAYS = {
    "codes": exact.ExactSearcher,
    "spectral": spectral.SpectralSearcher,
    "direct": DirectSearcher,
}
every_way = pytest.mark.parametrize("way", WAYS)


@pytest.fixture(autouse=True, scope="module")
def _patient():
    """Codes never give way to transforms, unless a test asks."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(exact, "spectral_cost", lambda tile, queries: np.inf)
        yield


def search(case, way, **settings):
    return case.search(searcher=WAYS[way](case.queries.vectors, case.options), **settings)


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
    for way in WAYS:
        case.check_exact(search(case, way).matches)


@pytest.mark.parametrize("feature", FEATURES)
@pytest.mark.parametrize("kind", [photo, screenshot, noise, faint])
def test_the_bounds_lose_nothing_down_to_the_last_bit(feature, kind):
    images = [kind(1, 90, 150), faint(2), kind(3, 90, 150), kind(1, 90, 150)]
    case = Case(images, kind(1), SearchOptions(k=20, feature=feature), count=70)
    everything = case.search(searcher=EveryPair(case.queries.vectors))
    for way in WAYS:
        assert_same(search(case, way).matches, everything.matches)


@pytest.mark.parametrize("size", [2, 7, 15, 32])
@pytest.mark.parametrize("feature", ["highband", "rgb", "normalized"])
def test_a_match_exactly_at_the_threshold_gets_through(feature, size):
    """Only the margins let it in."""
    case = Case(
        [faint(1, 70, 90)], faint(2), SearchOptions(patch_size=size, k=1, feature=feature), 70
    )
    best = case.search(searcher=EveryPair(case.queries.vectors)).matches
    for way in WAYS:
        assert_same(search(case, way, within=best.thresholds).matches, best)


@every_way
def test_flat_ties_come_in_the_order_of_image_row_and_column(way):
    flat = [np.full((30, 40, 3), level, np.uint8) for level in (255, 0, 77)]
    case = Case(flat, flat[2], SearchOptions(k=40), count=3)
    found = search(case, way, order=[2, 0, 1])
    images, rows, cols = from_place(found.matches.places[0])
    assert not images.any()
    assert list(zip(rows, cols, strict=True)) == [divmod(i, 35) for i in range(40)]
    assert not found.matches.distances.any()


@every_way
def test_flat_areas_are_not_measured_patch_by_patch(way):
    blank = np.full((300, 300, 3), 255, np.uint8)
    case = Case([blank] * 3, photo(1), SearchOptions(k=5), count=10)
    assert search(case, way).tally.distances <= 10 * 5 * 3 * 2


@every_way
def test_most_pairs_are_never_measured(way):
    case = Case([photo(n, 120, 160) for n in range(4)], photo(9), SearchOptions(k=3), count=50)
    tally = search(case, way).tally
    assert tally.distances < 0.02 * tally.patches * 50


@pytest.mark.parametrize("feature", ["highband", "normalized-gray", "rgb"])
def test_tiles_strips_and_image_order_do_not_change_the_result(monkeypatch, feature):
    images = [photo(1, 100, 210), screenshot(2, 100, 210), photo(1, 100, 210)]
    case = Case(images, screenshot(3), SearchOptions(k=30, feature=feature))
    whole = case.search().matches
    monkeypatch.setattr(tiles, "TILE_SIDE", 23)
    monkeypatch.setattr(exact, "_CODE_MEMORY", 1 << 16)
    monkeypatch.setattr(spectral, "_SPECTRA_MEMORY", 1 << 15)
    for way in WAYS:
        assert_same(search(case, way, order=[2, 1, 0]).matches, whole)


def test_a_smaller_k_gives_a_prefix():
    large, small = (Case.mixed(SearchOptions(k=k)).search().matches for k in (60, 11))
    np.testing.assert_array_equal(small.places, large.places[:, :11])


def test_codes_that_are_far_too_short_are_widened_at_once(monkeypatch):
    monkeypatch.setattr(exact, "spectral_cost", spectral.spectral_cost)
    case = Case([noise(1, 200, 200)], noise(2), SearchOptions(patch_size=8, k=2), count=30)
    searcher = exact.ExactSearcher(case.queries.vectors, case.options)
    searcher._widths, searcher._credit = Widths(8, 3, 32, 8), 4
    found = case.search(searcher=searcher)
    case.check_exact(found.matches)
    assert found.tally.distances < 0.2 * found.tally.patches * 30


@pytest.mark.parametrize(("kind", "size", "wanted"), [(noise, 16, True), (photo, 4, False)])
def test_transforms_take_over_only_where_codes_do_not_pay(monkeypatch, kind, size, wanted):
    monkeypatch.setattr(exact, "spectral_cost", spectral.spectral_cost)
    images = [kind(seed, 100, 120) for seed in range(3)]
    case = Case(images, kind(9), SearchOptions(patch_size=size, k=2), count=100)
    searcher = exact.ExactSearcher(case.queries.vectors, case.options)
    searcher._spectral = Mock(wraps=searcher._spectral)
    case.check_exact(case.search(searcher=searcher).matches)
    assert searcher._spectral.search.called == wanted


@every_way
def test_each_way_keeps_eps_and_a_deadline(way):
    case = Case([photo(1, 130, 170)], photo(9), SearchOptions(k=10, eps=0.5), count=40)
    loose = search(case, way).matches
    case.check_honest(loose)
    assert (loose.distances <= 1.5 * case.best() + 1e-4).all()
    hurried = search(case, way, options=SearchOptions(k=10, deadline=1e-9))
    case.check_honest(hurried.matches)
    assert hurried.tally.cut_short == {0}
    assert hurried.matches.found[:, 0].mean() > 0.9


@pytest.mark.parametrize("method", ["exact", "kdtree"])
def test_per_source_limits_each_image(method):
    case = Case.mixed(SearchOptions(k=7, per_source=3, method=method))
    case.check_exact(case.search().matches)


ON_ANOTHER_CPU = """
import sys
import numpy as np
from patchspark import SearchOptions
from patchspark.core.search.methods.spectral import SpectralSearcher
from tests.search.reference import Case, assert_same

for settings in ({"method": "adaptive-lsh"}, {"patch_size": 9}):
    case = Case.mixed(SearchOptions(deadline=1, **settings))
    found = case.search()
    assert not found.tally.cut_short, "compiling was held against the deadline"
    case.check_honest(matches := found.matches)
case.check_exact(matches)
by_transforms = case.search(searcher=SpectralSearcher(case.queries.vectors, case.options))
assert_same(by_transforms.matches, matches)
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
