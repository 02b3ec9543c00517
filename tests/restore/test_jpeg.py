"""Upscaling files as people have them, with the built-in priors."""

import numpy as np
import pytest
from PIL import Image
from skimage import data
from skimage.metrics import peak_signal_noise_ratio

import patchspark
from benchmarks import shrinking
from patchspark.core.restore import restorers
from patchspark.core.restore.compression import compression_of, stored_chroma
from patchspark.core.restore.planes import to_ycc
from patchspark.core.restore.quantisation import to_blocks
from patchspark.core.restore.tiles import Tiling
from patchspark.imaging.decode import decode, to_float
from patchspark.imaging.encode import encode
from tests.restore.scenes import drawing, scene, shrunk

PHOTO = data.astronaut()[20:260, 120:360]


def gain_over_bicubic(file, truth, factor):
    with Image.open(file) as small:
        bicubic = np.asarray(small.convert("RGB").resize(truth.shape[1::-1], Image.BICUBIC))
    ours = patchspark.upscale(file, factor=factor).images[0].pixels
    return peak_signal_noise_ratio(truth, ours) - peak_signal_noise_ratio(truth, bicubic)


@pytest.mark.parametrize("subsampling", [0, 1, 2])
@pytest.mark.parametrize("quality", [50, 75, 90])
def test_a_jpeg_gains_in_rgb_at_the_usual_qualities(quality, subsampling, tmp_path):
    file = tmp_path / "small.jpg"
    file.write_bytes(encode(shrunk(PHOTO, 2), "JPEG", quality=quality, subsampling=subsampling))
    assert gain_over_bicubic(file, PHOTO, 2) > 0.7


@pytest.mark.parametrize("factor", [2, 3, 4])
@pytest.mark.parametrize(
    ("format", "quality"), [("JPEG", 5), ("JPEG", 20), ("JPEG", 100), ("WEBP", 30), ("PNG", 0)]
)
@pytest.mark.parametrize("truth", [PHOTO, drawing(240, 240)], ids=["photo", "drawing"])
def test_nothing_is_worse_than_bicubic(truth, format, quality, factor, tmp_path):
    file = tmp_path / f"small.{format.lower()}"
    file.write_bytes(encode(shrunk(truth, factor), format, quality=quality))
    assert gain_over_bicubic(file, truth, factor) > 0


@pytest.mark.parametrize("factor", [2, 3, 4])
@pytest.mark.parametrize("format", ["PNG", "JPEG"])
@pytest.mark.parametrize("kernel", shrinking.KERNELS)
@pytest.mark.parametrize("truth", [PHOTO, drawing(240, 240)], ids=["photo", "drawing"])
def test_no_way_of_shrinking_is_worse_than_bicubic(truth, kernel, format, factor, tmp_path):
    file = tmp_path / f"small.{format.lower()}"
    small = shrinking.shrunk(Image.fromarray(truth), factor, kernel, np.random.default_rng(0))
    file.write_bytes(encode(small, format, quality=85))
    assert gain_over_bicubic(file, truth, factor) > 0


@pytest.mark.parametrize("factor", [2, 3, 4])
def test_dropped_pixels_are_told_from_a_smooth_reduction(factor):
    inputs = [PHOTO[::factor, ::factor], shrunk(PHOTO, factor)]
    aliased, smooth = patchspark.upscale(inputs, factor=factor).images
    assert aliased.reduction in ("dropped", "averaged")  # which look alike in a soft photo
    assert smooth.reduction == "smooth"


def test_grey_in_a_colour_file_is_not_tinted(tmp_path):
    grey = shrunk(PHOTO, 2)[..., [1, 1, 1]]
    (file := tmp_path / "grey.jpg").write_bytes(encode(grey, "JPEG", quality=60))
    result = patchspark.upscale(file, factor=2).images[0].pixels
    np.testing.assert_array_equal(result, result[..., [0, 0, 0]])
    assert gain_over_bicubic(file, PHOTO[..., [1, 1, 1]], 2) > 0.7


def test_the_tiles_of_a_jpeg_leave_no_seam(monkeypatch, tmp_path):
    (file := tmp_path / "wide.jpg").write_bytes(
        encode(data.astronaut()[100:160, :451], "JPEG", quality=40)
    )
    tiled = patchspark.upscale(file, factor=2).images[0].pixels
    monkeypatch.setattr(restorers, "_UPSCALE_TILING", Tiling(side=451, margin=0))
    whole = patchspark.upscale(file, factor=2).images[0].pixels
    np.testing.assert_allclose(tiled.astype(int), whole, atol=2)


def test_an_even_brightness_is_no_trace_of_compression():
    grain = np.random.default_rng(0).normal(0, 2, (128, 128, 1))
    for brightness in range(20, 240, 12):
        assert compression_of(np.rint(brightness + grain).astype(np.uint8)) is None


@pytest.mark.parametrize("again", [{"format": "PNG"}, {"format": "JPEG", "quality": 97}])
def test_a_jpeg_that_was_cropped_and_saved_again_is_recognised(again, tmp_path):
    pixels = decode(encode(shrunk(PHOTO, 2), "JPEG", quality=50))
    (tmp_path / "copy").write_bytes(encode(pixels[3:, 10:], **again))
    assert patchspark.upscale(tmp_path / "copy", factor=2).images[0].jpeg_quality == 50
    assert gain_over_bicubic(tmp_path / "copy", PHOTO[6:, 20:], 2) > 0.7


@pytest.mark.parametrize(("subsampling", "sampling"), [(0, (1, 1)), (1, (1, 2)), (2, (2, 2))])
def test_subsampling_is_read_from_pixels(subsampling, sampling):
    pixels = decode(encode(PHOTO, "JPEG", quality=80, subsampling=subsampling))
    found = compression_of(pixels[9:, 4:])
    assert (found.quality, found.sampling, found.luma.offset) == (80, sampling, (1, 4))


def test_pictures_that_were_never_compressed_show_no_trace():
    chequers = np.kron(scene(1, 20, 20), np.ones((8, 8, 1), np.uint8))
    for pixels in (shrunk(PHOTO, 2), scene(1), drawing(200, 300), chequers):
        assert compression_of(pixels) is None


@pytest.mark.parametrize("orientation", range(1, 9))
def test_the_grid_follows_the_picture_when_it_is_turned_upright(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    content = encode(scene(2, 91, 117), "JPEG", quality=60, subsampling=1, exif=exif)
    pixels = decode(content)
    found, planes = compression_of(pixels, content), to_ycc(to_float(pixels))
    blue = stored_chroma(planes[..., 1], found.sampling, found.phase)
    for plane, quantiser in ((planes[..., 0] - 128 / 255, found.luma), (blue, found.chroma[0])):
        multiples = to_blocks(plane, quantiser.offset)[1:-1, 1:-1] / quantiser.steps.ravel()
        assert np.percentile(np.abs(multiples - np.rint(multiples)), 99.5) < 0.15
