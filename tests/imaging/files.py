"""Writes image files of many kinds."""

import io
import struct
import zlib

import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image, ImageCms

from patchspark.imaging.decode import (
    decode,
    validate,
)
from patchspark.imaging.header import UnreadableImageError

SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
RED_AND_BLUE_SWAPPED = (
    SRGB.replace(b"rXYZ", b"....").replace(b"bXYZ", b"rXYZ").replace(b"....", b"bXYZ")
)


def saved(image, format, **settings):
    image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
    buffer = io.BytesIO()
    if format == "HEIF":
        pillow_heif.from_pillow(image).save(buffer, **settings)
    else:
        image.save(buffer, format, **settings)
    return buffer.getvalue()


def tiff(samples, **settings):
    buffer = io.BytesIO()
    tifffile.imwrite(buffer, samples, **settings)
    return buffer.getvalue()


def chunk(data):
    return struct.pack(">I", len(data) - 4) + data + struct.pack(">I", zlib.crc32(data))


def png(width, height, depth, colour_type, rows=b"", clear=None):
    return (
        b"\x89PNG\r\n\x1a\n"
        + chunk(b"IHDR" + struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0))
        + (b"" if clear is None else chunk(b"tRNS" + np.array(clear, ">u2").tobytes()))
        + chunk(b"IDAT" + zlib.compress(rows))
        + chunk(b"IEND")
    )


def deep_png(samples, clear=None):
    height, width, channels = samples.shape
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in samples)
    return png(width, height, 16, {1: 0, 2: 4, 3: 2, 4: 6}[channels], rows, clear)


def exif(orientation):
    tags = Image.Exif()
    tags[0x0112] = orientation
    return tags.tobytes()


def reason_for_refusing(content):
    with pytest.raises(UnreadableImageError) as quick:
        validate(content)
    with pytest.raises(UnreadableImageError):
        decode(content)
    return str(quick.value)
