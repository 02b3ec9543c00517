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
    return _saved(pixels, format, **settings)


def encode_deep(samples: np.ndarray) -> bytes:
    """A PNG file in which plain 16-bit grey keeps its depth. Pillow writes no other so deep."""
    if samples.dtype != np.uint16 or samples.ndim != 2:
        return encode(samples)
    return _saved(samples, "PNG")


def _saved(pixels: np.ndarray, format: str, **settings: Any) -> bytes:
    buffer = io.BytesIO()
    # On photos, higher levels take several times as long for a few percent.
    Image.fromarray(pixels).save(buffer, format, **{"compress_level": 2, **settings})
    return buffer.getvalue()
