import io

import imagecodecs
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


@pytest.mark.parametrize(
    "name",
    [
        "hdr-pq.heic",
        "broken-profile.png",
        "planar-lzw-spare-channel.tif",
        "panorama-no-end-marker.jpg",
    ],
)
def test_an_awkward_file_shows_the_same_picture_afterwards(shared_data, name):
    content = (shared_data / "ordinary" / name).read_bytes()
    result = to_float(decode(reshape(content, 2)))
    assert result.shape[1] == 2 * result.shape[0]
    assert np.abs(result - to_float(resize(decode(content), *result.shape[:2]))).mean() < 0.015


def test_a_jpeg_xl_file_stays_one_and_keeps_its_xmp():
    box = b"\0\0\0\x0cxml <x/>"
    result = reshape(imagecodecs.jpegxl_encode(PIXELS, usecontainer=True) + box, 1.5)
    assert result[4:8] == b"JXL " and result.endswith(box)
    assert np.abs(to_float(decode(result)) - to_float(resize(PIXELS, 40, 60))).mean() < 0.03
