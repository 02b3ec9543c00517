import numpy as np
import pytest
from PIL import Image, ImageDraw
from skimage import data

from patchspark.core.restore.white import measure_grain
from patchspark.imaging.decode import decode
from patchspark.imaging.encode import encode, to_uint8
from tests.restore.scenes import noisy

PHOTO = data.astronaut()[:256, 100:356]


def level_of(samples, visible=None):
    return 255 * measure_grain(samples, visible).level


@pytest.mark.parametrize("level", [5, 25, 50])
@pytest.mark.parametrize("store", [np.asarray, to_uint8])
@pytest.mark.parametrize("channels", [1, 3])
def test_the_level_is_found(level, store, channels):
    assert level_of(store(noisy(PHOTO[..., :channels], level))) == pytest.approx(level, rel=0.08)


def test_a_dark_photo_is_corrected_for_its_clipped_noise():
    assert level_of(to_uint8(noisy(PHOTO // 12, 30))) == pytest.approx(30, rel=0.08)


def test_noise_that_went_through_jpeg_is_still_found():
    stored = decode(encode(noisy(PHOTO, 20), "JPEG", quality=90))
    assert level_of(stored) == pytest.approx(20, rel=0.15)


def test_a_plain_border_does_not_hide_the_noise():
    framed = np.pad(to_uint8(noisy(PHOTO, 20)), ((90, 90), (90, 90), (0, 0)), constant_values=128)
    assert level_of(framed) == pytest.approx(20, rel=0.08)


def test_invisible_pixels_are_not_measured():
    samples = np.hstack([noisy(PHOTO, 20), noisy(PHOTO, 3)])
    visible = np.broadcast_to(np.arange(512) < 256, (256, 512))
    assert level_of(samples, visible) == pytest.approx(20, rel=0.08)


def test_clean_pictures_have_next_to_none():
    page = Image.new("RGB", (300, 200), "white")
    for top in range(0, 200, 12):
        ImageDraw.Draw(page).text((2, top), "Sphinx of black quartz, judge my vow. " * 2, "black")
    assert level_of(np.asarray(page)) == 0
    assert level_of(PHOTO) < 2.5
