"""Samples of more than 8 bits, which Pillow would clip or cut short."""

import numpy as np
from PIL import Image

from patchspark.imaging.header import UnreadableImageError
from patchspark.imaging.png import sound_png

_PNG_BIT_DEPTH = 24
"""Its place in the file."""


def deep_samples(image: Image.Image, content: bytes) -> np.ndarray | None:
    """An unloaded image as uint16 (height, width, 1 to 4), or None if 8 bits hold it."""
    if image.mode.startswith(("I", "F")):
        return to_uint16(np.asarray(image))[..., None]
    if image.format == "PNG" and content[_PNG_BIT_DEPTH] == 16:
        from imagecodecs import png_decode

        return np.asarray(png_decode(sound_png(content)[0]))
    return None


def to_uint16(samples: np.ndarray, bits: int = 16) -> np.ndarray:
    """Floats have white at 1, with room for highlights above it; integers fill their `bits`."""
    is_float = samples.dtype.kind == "f"
    low, high = samples.min(), samples.max()
    if bits > 16 and int(high) < 2**16:  # A wide container for 16-bit values, as Pillow writes.
        bits = 16
    white = 1 if is_float else 2**bits - 1
    if not (-4 <= low <= high <= 4 if is_float else 0 <= low <= high <= white):
        raise UnreadableImageError(
            f"its samples run from {low} to {high}: scale them to 0 to {white:,}"
        )
    if white != 65535:
        samples = np.rint(samples.astype(np.float32).clip(0, white) * np.float32(65535 / white))
    return samples.astype(np.uint16)
