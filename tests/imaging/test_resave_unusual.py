import io

import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image

from patchspark.imaging.decode import decode, to_float
from patchspark.imaging.encode import encode
from patchspark.imaging.resave import reshape
from patchspark.imaging.resize import resize
from tests.pictures import photo

PIXELS = photo(0, 40, 40)
DEEP = PIXELS * np.uint16(257)


def tiff(samples, **settings):
    saved = io.BytesIO()
    tifffile.imwrite(saved, samples, **settings)
    return saved.getvalue()


FILES = {
    "lzw": encode(PIXELS, "TIFF", compression="tiff_lzw"),
    "planar": tiff(DEEP.transpose(2, 0, 1), photometric="rgb", planarconfig="separate"),
    "negative": tiff(DEEP[..., 0], photometric="miniswhite"),
    "float": tiff(to_float(PIXELS), photometric="rgb"),
    "grey-alpha": tiff(DEEP[..., :2] | 0xF000, photometric="minisblack", extrasamples=[2]),
    "with-gps": tiff(PIXELS, compression="zlib", extratags=[(ExifTags.IFD.GPSInfo, 4, 1, 8)]),
}


@pytest.mark.parametrize("kind", FILES)
def test_a_tiff_keeps_its_picture(kind):
    expected = to_float(resize(decode(FILES[kind]), 40, 60))
    assert np.abs(to_float(decode(reshape(FILES[kind], 1.5))) - expected).mean() < 0.003


def test_a_lossless_webp_with_a_long_profile_stays_lossless():
    content = encode(PIXELS, "WEBP", lossless=True, icc_profile=bytes(5001))
    restored = Image.open(io.BytesIO(reshape(content, 1.5)))
    np.testing.assert_array_equal(restored, resize(PIXELS, 40, 60))
