import numpy as np
import pytest
from skimage.metrics import peak_signal_noise_ratio
from skimage.restoration import denoise_nl_means

import patchspark
from patchspark import InputError
from patchspark.core.restore import restorers
from patchspark.core.restore.tiles import Tiling
from patchspark.imaging.encode import to_uint8
from tests.pictures import save
from tests.restore.scenes import noisy, scene


def cleaned(samples, prior, noise=None):
    return patchspark.denoise(samples, noise=noise, prior=prior).images[0].pixels


@pytest.mark.parametrize("level", [5, 25, 50])
def test_one_prior_beats_non_local_means_at_any_level(level, cleaning):
    truth, sigma = scene(1), level / 255
    given = noisy(truth, level)
    peer = max(
        peak_signal_noise_ratio(
            truth / 255,
            denoise_nl_means(given.astype(float), 5, 8, h * sigma, sigma=sigma, channel_axis=2),
        )
        for h in (0.4, 0.6, 0.8)
    )
    result = patchspark.denoise(given, noise=level, prior=cleaning, truth=truth).images[0]
    assert result.score.psnr > peer
    assert result.score.psnr == pytest.approx(
        peak_signal_noise_ratio(truth / 255, result.pixels.astype(float)), abs=1e-3
    )


def test_an_estimated_level_does_as_well_as_the_true_one(cleaning):
    truth = scene(2)
    told, guessed = (
        patchspark.denoise(to_uint8(noisy(truth, 20)), noise=noise, prior=cleaning, truth=truth)
        for noise in (20, None)
    )
    assert guessed.images[0].noise == pytest.approx(20, rel=0.1)
    assert guessed.summary["psnr"] > told.summary["psnr"] - 0.2


@pytest.mark.parametrize("tone", [6, 249])
def test_clipped_noise_does_not_wash_out_shadows_or_highlights(tone, cleaning):
    given = to_uint8(noisy(np.full((64, 64, 3), tone), 30))
    assert abs(given.mean() - tone) > 8
    assert cleaned(given, cleaning, 30).mean() == pytest.approx(tone, abs=1.5)


def test_grey_is_denoised_alike_in_one_channel_or_three(cleaning):
    truth = scene(3)[..., 1]
    given = to_uint8(noisy(truth, 20))
    result = cleaned(given, cleaning)
    assert peak_signal_noise_ratio(truth, result) > peak_signal_noise_ratio(truth, given) + 6
    np.testing.assert_array_equal(
        cleaned(np.dstack([given] * 3), cleaning), np.dstack([result] * 3)
    )


def test_alpha_is_left_as_it_is(cleaning):
    alpha = scene(5)[..., 0]
    given = to_uint8(noisy(scene(4), 20))
    result = cleaned(np.dstack([given, alpha]), cleaning)
    np.testing.assert_array_equal(result, np.dstack([cleaned(given, cleaning), alpha]))


def test_tiles_are_as_good_along_their_joins_as_one_piece(cleaning, monkeypatch):
    truth = scene(6, 120, 160)
    given = noisy(truth, 25)
    whole = cleaned(given, cleaning, 25)
    monkeypatch.setattr(restorers, "_DENOISE_TILING", Tiling(side=80, margin=20, multiple=20))
    tiled = cleaned(given, cleaning, 25)
    assert not np.array_equal(tiled, whole)
    for join in (np.s_[59:61], np.s_[:, 79:81]):
        errors = [np.std(result[join] - truth[join] / 255) for result in (tiled, whole)]
        assert errors[0] < 1.03 * errors[1]


@pytest.mark.parametrize("shape", [(1, 1), (3, 40, 3), (9, 8, 3), (30, 30, 3)])
@pytest.mark.parametrize("noise", [None, 0, 0.5, 10])
def test_a_flat_image_of_any_size_is_unchanged(shape, noise, cleaning):
    flat = np.full(shape, (90, 120, 150)[: len(shape) * 2 - 3], np.uint8)
    np.testing.assert_array_equal(cleaned(flat, cleaning, noise), flat)


def test_faint_noise_on_hard_edges_stays_within_single_precision(cleaning):
    truth = 255 * (scene(7) > 128).astype(np.uint8)
    assert np.abs(cleaned(noisy(truth, 0.5), cleaning, 0.5) * 255 - truth).max() < 4


def test_a_prior_of_grey_photos_is_refused_for_colour(learn, tmp_path):
    save(scene(8)[..., 0], tmp_path / "grey.png")
    patchspark.ingest(tmp_path / "grey.png", corpus=tmp_path / "corpus", engine="threads")
    prior = learn(corpus=tmp_path / "corpus")
    assert cleaned(noisy(scene(9)[..., 0], 10), prior).shape == (60, 72)
    with pytest.raises(InputError, match=r"cannot denoise array-0: .* grey images alone"):
        cleaned(noisy(scene(9), 10), prior)
