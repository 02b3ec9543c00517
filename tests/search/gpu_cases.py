"""The real GPU kernel against the CPU's. `test_gpu.py` runs these."""

from dataclasses import replace

import numpy as np
import pytest

import patchspark
from patchspark import InputError, SearchOptions
from patchspark.core.search import fold, tiles
from patchspark.core.search.methods import gpu
from patchspark.options.search import FEATURES
from tests.pictures import photo, save
from tests.search.reference import Case, assert_same, faint, noise, screenshot


def on_both(case, **settings):
    found = case.search(replace(case.options, device="cuda"), **settings)
    assert_same(found.matches, case.search(**settings).matches)
    return found


def loud(pixels):
    """A user's feature: five channels, far beyond float16's range."""
    return 1e9 * np.dstack([pixels, pixels[..., :2] ** 2])


@pytest.mark.parametrize("feature", [*FEATURES, "tests.search.reference:edges", loud])
def test_every_feature_with_flat_areas_ties_and_thin_images(feature):
    query = photo(9)
    query[:, :24] = 255
    images = [photo(1, 20, 30), screenshot(2, 20, 30), photo(3, 6, 70), photo(4, 50, 6)]
    images += [photo(4, 3, 9), images[0]]
    case = Case(images, query, SearchOptions(k=9, feature="rgb" if feature is loud else feature))
    if feature is loud:
        case.options = replace(case.options, feature=loud)
        cut = np.lib.stride_tricks.sliding_window_view(loud(query / 255), (6, 6, 5))[::9, ::9]
        case.queries = case.queries.of_vectors(np.float32(cut.reshape(-1, 180)))
    on_both(case)


@pytest.mark.parametrize("shared_bytes", [64_000, 227_000])
@pytest.mark.parametrize(
    ("size", "feature"),
    [(2, "gray"), (6, "highband"), (9, "normalized"), (13, "rgb"), (32, "gray")],
)
def test_a_match_exactly_at_the_threshold_gets_through(monkeypatch, size, feature, shared_bytes):
    """Only the margin lets it in."""
    tiling = gpu.SieveShape.of
    monkeypatch.setattr(
        gpu.SieveShape, "of", lambda dimensions, _: tiling(dimensions, shared_bytes)
    )
    options = SearchOptions(patch_size=size, k=1, feature=feature)
    images = [kind(1, size + 4, size + 7) for kind in (faint, noise, photo)]
    case = Case(images, np.hstack([faint(2), photo(2)]), options, count=70)
    on_both(case, within=case.search().matches.thresholds)


@pytest.mark.parametrize("feature", ["highband", "rgb"])
def test_loose_thresholds_and_flat_areas_leave_few_pairs_to_score(monkeypatch, feature):
    monkeypatch.setattr(gpu, "_FEWEST_PAIRS", 200)
    images = [np.full((40, 40, 3), 200, np.uint8), faint(1, 40, 50)]
    tally = on_both(Case(images, faint(3), SearchOptions(k=2, feature=feature))).tally
    assert tally.distances < 0.05 * tally.patches * 24


def test_batches_tiles_and_a_limit_for_each_image_do_not_change_the_result(monkeypatch):
    monkeypatch.setattr(tiles, "TILE_SIDE", 11)
    monkeypatch.setattr(fold, "_BATCH_SAMPLES", 4000)
    images = [photo(seed, 24, 30) for seed in range(3)]
    on_both(Case(images, photo(9), SearchOptions(k=5)), order=[2, 0, 1])
    on_both(Case(images, photo(9), SearchOptions(k=5, per_source=2)))


def test_eps_and_a_deadline_are_kept(monkeypatch):
    monkeypatch.setattr(gpu, "_FEWEST_PAIRS", 200)
    case = Case([photo(1, 30, 40)], photo(9), SearchOptions(k=3, eps=0.5, device="cuda"))
    assert (case.search().matches.distances <= 1.5 * case.best() + 1e-4).all()
    hurried = case.search(replace(case.options, deadline=1e-9))
    case.check_honest(hurried.matches)
    assert hurried.tally.cut_short == {0}


def test_a_kernel_that_loses_matches_is_caught_before_it_is_used(monkeypatch):
    limits = gpu.GpuSearcher._limits
    monkeypatch.setattr(gpu.GpuSearcher, "_limits", lambda *all: limits(*all) * 1.1)
    with pytest.raises(InputError, match="self-test"):
        Case.mixed(SearchOptions(device="cuda")).search()


def test_the_verbs_give_the_same_results_on_two_threads(tmp_path):
    files = [save(photo(seed, 20, 24), tmp_path / f"photos/{seed}.png") for seed in range(4)]
    patchspark.ingest(tmp_path / "photos", corpus=tmp_path / "corpus")
    common = {"corpus": tmp_path / "corpus", "workers": 2}
    devices = ("cpu", "cuda")
    here, there = (patchspark.search(files[:2], k=4, sample=9, device=d, **common) for d in devices)
    assert here.matches.to_pydict() == there.matches.to_pydict()
    here, there = (patchspark.reconstruct(files[0], device=d, **common) for d in devices)
    np.testing.assert_array_equal(here.pixels, there.pixels)
