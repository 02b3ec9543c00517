"""Pixels to image files."""

import io
from typing import Any

import numpy as np
from PIL import Image

from patchspark.imaging.decode import Picture, to_float
from patchspark.imaging.deep import to_uint16


def to_uint8(samples: np.ndarray) -> np.ndarray:
    """Round integer samples, or floats in [0, 1], to 8 bits."""
    if samples.dtype == np.uint8:
        return samples
    return np.rint(to_float(samples).clip(0, 1) * 255).astype(np.uint8)


def encode(samples: np.ndarray, format: str = "PNG", **settings: Any) -> bytes:
    """An 8-bit file from grey, grey and alpha, RGB or RGBA samples. `settings` go to Pillow."""
    pixels = to_uint8(samples)
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[..., 0]
    buffer = io.BytesIO()
    # On photos, higher levels take several times as long for a few percent.
    Image.fromarray(pixels).save(buffer, format, **{"compress_level": 2, **settings})
    return buffer.getvalue()


def encode_png(picture: Picture) -> bytes:
    """A PNG file that loses nothing of integer samples, and keeps 16 bits of floats.

    For 8 bits it is the very file that Pillow writes by default, so that the two have one id.
    """
    samples = np.dstack([picture.colour, *([] if picture.alpha is None else [picture.alpha])])
    if samples.dtype == np.uint8:
        return encode(samples, compress_level=-1)
    from imagecodecs import png_encode

    return bytes(png_encode(np.ascontiguousarray(to_uint16(samples))))
