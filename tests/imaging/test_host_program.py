"""The program that imports us keeps its settings, and they do not change what we accept."""

import subprocess
import sys

import numpy as np
import pytest
from PIL import Image, ImageFile

from patchspark.imaging.decode import decode, decode_luma
from patchspark.imaging.header import UnreadableImageError
from tests.imaging.files import reason_for_refusing, saved
from tests.pictures import photo

HOST = """
import csv, sys, warnings
import numpy, pyarrow
from PIL import Image, ImageFile, PngImagePlugin

def settings():
    return (
        Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES, PngImagePlugin.MAX_TEXT_CHUNK,
        list(warnings.filters), csv.field_size_limit(),
    )

before = settings()
from patchspark.imaging.decode import decode
import patchspark.corpus.sources.survey
decode(sys.stdin.buffer.read())
assert settings() == before
"""


def test_the_hosts_settings_are_left_alone():
    subprocess.run([sys.executable, "-c", HOST], input=saved(photo(0), "PNG"), check=True)


@pytest.mark.parametrize(
    "format", ["JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "HEIF", "AVIF", "JPEG2000", "PPM"]
)
@pytest.mark.parametrize("share", [0.5, 0.9])
def test_cut_files_are_refused_though_the_host_loads_them(monkeypatch, format, share):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    content = saved(photo(3, 96, 96), format)
    cut = content[: int(len(content) * share)]
    assert decode(content).shape == (96, 96, 3)
    assert reason_for_refusing(cut)
    with pytest.raises(UnreadableImageError):
        decode_luma(cut, 24)


def test_damaged_data_is_refused_though_the_host_loads_it(monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    content = saved(photo(3), "PNG")
    start = content.index(b"IDAT") + 6
    assert "damaged" in reason_for_refusing(content[:start] + b"\xff" * 9 + content[start + 9 :])


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "BMP", "HEIF", "AVIF"])
def test_the_hosts_pixel_limit_is_not_ours(monkeypatch, format):
    content = saved(photo(0), format)
    expected = decode(content)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    assert np.array_equal(decode(content), expected)
