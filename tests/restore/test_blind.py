"""Denoising with the built-in prior, and nothing said about the noise."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest
from imagecodecs import png_decode, png_encode
from PIL import Image
from scipy.ndimage import gaussian_filter
from skimage import data

import patchspark
from benchmarks.cameras import shoot, subject
from patchspark.imaging.decode import decode, read_picture
from patchspark.imaging.encode import encode, to_uint8
from tests.restore.scenes import drawing, noisy, scene


@pytest.mark.parametrize("seed", range(6))
def test_a_cameras_noise_is_found_and_removed(seed):
    random = np.random.default_rng(seed)
    photo = Image.fromarray(data.coffee() if seed % 2 else data.astronaut())
    shot = shoot(subject(photo, 192, random), 6, random, harsh=seed > 2)
    (result,) = patchspark.denoise(shot.saved, truth=shot.truth).images
    assert result.noise_kind == "camera"
    assert result.noise == pytest.approx(np.std(shot.saved - 255 * shot.truth), rel=0.35)
    assert result.score.psnr > result.baseline.psnr + 1.5


def test_faint_noise_on_a_smooth_scene_is_removed():
    random = np.random.default_rng(5)
    shot = shoot(subject(Image.fromarray(data.astronaut()).reduce(8), 192, random), 1.4, random)
    (result,) = patchspark.denoise(shot.saved, truth=shot.truth).images
    assert 0 < result.noise < 1.5
    assert result.score.psnr > result.baseline.psnr + 1


@pytest.mark.parametrize(
    "verb", [partial(patchspark.denoise, noise=2), partial(patchspark.upscale, factor=2)]
)
def test_a_file_of_sixteen_bit_colour_stays_as_deep(verb, tmp_path):
    (tmp_path / "deep.png").write_bytes(png_encode(scene(1).astype(np.uint16) * 250))
    verb(tmp_path / "deep.png", output=tmp_path / "out")
    written = png_decode((tmp_path / "out" / "deep.png").read_bytes())
    assert written.dtype == np.uint16
    assert len(np.unique(written)) > 1000


def test_an_array_of_sixteen_bit_colour_is_written_as_deep(tmp_path):
    deep = scene(1).astype(np.uint16) * 250
    (written,) = patchspark.denoise(deep, output=tmp_path / "out").images
    np.testing.assert_array_equal(read_picture(Path(written.file).read_bytes()).colour, deep)


@pytest.mark.parametrize("level", [5, 25])
def test_white_noise_is_told_from_a_cameras(level):
    (result,) = patchspark.denoise(to_uint8(noisy(data.astronaut()[:192, 150:342], level))).images
    assert (result.noise_kind, result.noise) == ("white", pytest.approx(level, rel=0.1))


@pytest.mark.parametrize("make", [data.astronaut, data.coffee, data.chelsea, data.rocket])
def test_white_noise_that_went_through_jpeg_is_removed_from_a_small_photo(make):
    truth = np.asarray(Image.fromarray(make()).resize((224, 160)))
    given = decode(encode(to_uint8(noisy(truth, 10)), "JPEG", quality=90))
    (result,) = patchspark.denoise(given, truth=truth).images
    assert result.notice is None
    assert result.score.psnr > result.baseline.psnr + 1


def test_strong_grain_that_is_in_doubt_is_not_called_clean_and_the_advice_works(tmp_path):
    truth = np.asarray(Image.fromarray(data.coffee()).convert("L").resize((224, 160)))
    grain = gaussian_filter(np.random.default_rng(0).normal(size=truth.shape), 0.6)
    given = to_uint8((truth + 10 * grain / grain.std()) / 255)
    page = Image.fromarray(decode(encode(given, "JPEG", quality=85)))
    page.save(file := tmp_path / "scan.tif", save_all=True, append_images=[page])
    (wary,) = patchspark.denoise(file, truth=truth).images
    assert "only the first" in wary.notice
    (told,) = patchspark.denoise(file, truth=truth, noise=int(wary.notice.split()[-1])).images
    assert wary.baseline.psnr + 0.5 < wary.score.psnr < told.score.psnr


@pytest.mark.parametrize(
    "make",
    [
        data.gravel,
        data.grass,
        data.brick,
        lambda: decode(encode(data.chelsea(), "JPEG", quality=75)),
        lambda: drawing(200, 300),
        lambda: decode(encode(drawing(200, 300), "JPEG", quality=85)),
        lambda: scene(1, 128, 128),
    ],
)
def test_a_clean_picture_is_left_as_it_is_and_the_summary_says_so(make):
    clean = make()
    result = patchspark.denoise(clean)
    assert result.summary["unchanged"] == 1
    np.testing.assert_array_equal(result.images[0].pixels, clean)


def test_real_clean_photos_keep_forty_decibels(shared_data):
    photos = sorted((shared_data / "bsds500" / "val").glob("*.jpg"))[::4]
    photos.append(photos[0].with_name("86016.jpg"))  # Its gravel is nearly as flat as white noise.
    summary = patchspark.denoise(photos, truth=photos).summary
    assert min(image["psnr"] for image in summary["images"]) > 40
    assert summary["unchanged"] > 0.8 * len(photos)
