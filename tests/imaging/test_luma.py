import numpy as np
import pytest
from PIL import Image

from patchspark.imaging.decode import LUMA_WEIGHTS, decode, decode_luma, decode_reduced, to_float
from tests.imaging.files import RED_AND_BLUE_SWAPPED, exif, saved
from tests.pictures import photo


@pytest.mark.parametrize(("side", "reduction"), [(400, 1), (160, 2), (81, 2), (80, 4), (20, 16)])
@pytest.mark.parametrize(
    ("format", "mode", "settings"),
    [
        ("JPEG", "RGB", {"exif": exif(6)}),
        ("JPEG", "RGB", {"icc_profile": RED_AND_BLUE_SWAPPED, "progressive": True}),
        ("JPEG", "CMYK", {}),
        ("JPEG", "L", {"exif": exif(3)}),
        ("PNG", "RGB", {"exif": exif(8)}),
    ],
)
def test_luma_is_the_decoded_picture_reduced(side, reduction, format, mode, settings):
    content = saved(Image.fromarray(photo(1, 192, 320)).convert(mode), format, **settings)
    full = to_float(decode(content)) @ LUMA_WEIGHTS * 255
    luma = decode_luma(content, side)
    assert (luma.height, luma.width, luma.reduction) == (*full.shape, reduction)
    means = full.reshape(len(full) // reduction, reduction, -1, reduction).mean(axis=(1, 3))
    assert np.abs(luma.pixels - means).mean() < 1.5
    in_colour = decode_reduced(content, side).pixels
    assert np.abs(in_colour @ LUMA_WEIGHTS - means).mean() < 1.5


@pytest.mark.parametrize("format", ["JPEG", "PNG"])
def test_a_sliver_keeps_a_row(format):
    assert decode_luma(saved(photo(0, 3, 333), format), 16).pixels.shape == (1, 21)
