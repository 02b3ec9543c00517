import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import gaussian_filter
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

import patchspark
from patchspark import SearchOptions
from tests.pictures import photo, save
from tests.search.reference import patches_of


@pytest.mark.parametrize("block", [1000, 11])
def test_it_equals_a_plain_rebuilding(photos, corpus, engine, monkeypatch, block):
    monkeypatch.setattr("patchspark.core.search.queries.block_size", lambda *_: block)
    pixels, options = photo(99, 23, 31), SearchOptions(patch_size=5)
    stored = [patches_of(np.asarray(Image.open(file)), options) for file in photos.iterdir()]
    everything = np.concatenate([patches.reshape(-1, 75) for patches in stored])
    wanted, sums, counts = patches_of(pixels, options), np.zeros((23, 31, 3)), np.zeros((23, 31, 1))
    for row in [0, 4, 8, 12, 16, 18]:
        for col in [0, 4, 8, 12, 16, 20, 24, 26]:
            nearest = np.linalg.norm(everything - wanted[row, col], axis=1).argmin()
            sums[row : row + 5, col : col + 5] += everything[nearest].reshape(5, 5, 3)
            counts[row : row + 5, col : col + 5] += 1
    expected = (gaussian_filter(pixels / 255, (4, 4, 0)) + sums / counts).clip(0, 1) * 255
    rebuilt = patchspark.reconstruct(pixels, corpus=corpus, options=options, engine=engine)
    assert np.abs(rebuilt.pixels - expected).max() < 0.51


@pytest.mark.parametrize("feature", ["highband", "normalized"])
def test_a_photo_is_rebuilt_perfectly_from_itself(photos, corpus, feature):
    file, options = photos / "photo-2.png", SearchOptions(include_self=True, feature=feature)
    rebuilt = patchspark.reconstruct(file, corpus=corpus, options=options, engine="threads")
    np.testing.assert_array_equal(rebuilt.pixels, Image.open(file))


def test_the_scores_are_those_of_the_saved_picture(cli, corpus, query, tmp_path):
    words = ["--corpus", corpus, "--output", tmp_path / "out", "--engine", "threads", "--json"]
    summary = cli("reconstruct", query, *words).summary
    truth, saved = (np.asarray(Image.open(f)) for f in (query, tmp_path / "out/reconstruction.png"))
    assert summary["psnr"] == pytest.approx(peak_signal_noise_ratio(truth, saved), abs=1e-3)
    ssim = structural_similarity(truth, saved, channel_axis=2)
    assert summary["ssim"] == pytest.approx(ssim, abs=1e-3)
    assert summary["psnr"] > summary["low_band_psnr"]
    assert summary["ssim"] > summary["low_band_ssim"]
    assert Image.open(tmp_path / "out/difference.png").size == (64, 48)


def test_a_query_as_small_as_the_patch_is_rebuilt(corpus, tmp_path):
    file = save(photo(1, 6, 6), tmp_path / "small.png")
    rebuilt = patchspark.reconstruct(file, corpus=corpus, output=tmp_path / "out", engine="threads")
    assert rebuilt.summary["queries"] == 1


@pytest.mark.parametrize(("only", "cause"), [("photo-2*", "--include-self"), ("dot*", "as large")])
def test_nothing_to_build_from_is_refused(cli, photos, corpus, tmp_path, only, cause):
    words = ["--corpus", corpus, "--output", tmp_path / "out", "--include", only]
    assert cause in cli("reconstruct", photos / "photo-2.png", *words).refusal
