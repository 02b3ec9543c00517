"""Samples of more than 8 bits, which Pillow would clip or cut short."""

import re
import sys
from typing import Any

import numpy as np
from PIL import Image

from patchspark.imaging.header import UnreadableImageError, open_image

_DEEP_COLOUR = re.compile(r"(RGB[AX]?|LA);16([BLN])")
_OTHER_BYTE = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}
_PHOTOMETRIC = 262
_WHITE_IS_ZERO = 0


def deep_samples(image: Image.Image, content: bytes, format: str) -> np.ndarray | None:
    """An unloaded image as uint16 (height, width, 1 to 4), or None if 8 bits hold it."""
    if image.mode.startswith(("I", "F")):
        return _deep_grey(image)[..., None]
    if format in ("PNG", "TIFF") and (layout := _DEEP_COLOUR.fullmatch(_raw_mode(image))):
        return _deep_colour(image, open_image(content, format), *layout.groups())
    return None


def is_negative_tiff(image: Image.Image) -> bool:
    return getattr(image, "tag_v2", {}).get(_PHOTOMETRIC) == _WHITE_IS_ZERO


def _raw_mode(image: Any) -> str:
    arguments = image.tile[0].args
    return arguments if isinstance(arguments, str) else arguments[0]


def _deep_grey(image: Image.Image) -> np.ndarray:
    samples = to_uint16(np.asarray(image))
    return ~samples if is_negative_tiff(image) else samples


def _deep_colour(image: Image.Image, again: Any, bands: str, order: str) -> np.ndarray:
    """Pillow keeps each sample's high byte. Told the other byte order, it keeps the low one."""
    mode = "RGBA" if bands == "LA" else f"{bands};16{_OTHER_BYTE[order]}"
    again.tile = [
        tile._replace(args=mode if isinstance(tile.args, str) else (mode, *tile.args[1:]))
        for tile in again.tile
    ]
    if bands == "LA":  # Its four bytes fit one RGBA pixel.
        return np.asarray(again).view(">u2").astype(np.uint16)
    return np.asarray(image).astype(np.uint16) << 8 | np.asarray(again)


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
