"""Pixels to image files."""

import io
from typing import Any

import numpy as np
from PIL import Image

from patchspark.imaging.decode import to_float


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
