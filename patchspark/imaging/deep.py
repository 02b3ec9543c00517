"""Samples of more than 8 bits, which Pillow would clip or cut short."""

import io
import re
import sys
from typing import Any

import numpy as np
from PIL import Image

from patchspark.imaging.header import UnreadableImageError, check_size, open_image

_DEEP_COLOUR = re.compile(r"(RGB[AX]?|LA);16([BLN])")
_OTHER_BYTE = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}
_BITS_PER_SAMPLE, _PHOTOMETRIC = 258, 262
_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB = 0, 1, 2


def deep_samples(image: Image.Image, content: bytes, format: str) -> np.ndarray | None:
    """An unloaded image as uint16 (height, width, 1 to 4), or None if 8 bits hold it."""
    if image.mode.startswith(("I", "F")):
        return _deep_grey(image)[..., None]
    if format in ("PNG", "TIFF") and (layout := _DEEP_COLOUR.fullmatch(_raw_mode(image))):
        return _deep_colour(image, open_image(content, format), *layout.groups())
    return None


def unusual_tiff(content: bytes) -> tuple[np.ndarray, int, bytes | None] | None:
    """The uint16 samples, orientation and profile of a TIFF file that Pillow cannot read.

    Those are the files with deep samples that are floats, or stored plane by plane.
    """
    from tifffile import TiffFile

    with TiffFile(io.BytesIO(content)) as tiff:
        page: Any = tiff.pages.first
        planar = page.planarconfig == 2 and page.samplesperpixel > 1
        usual = (
            page.bitspersample <= 8
            or page.photometric not in (_BLACK_IS_ZERO, _RGB)
            or (page.samplesperpixel == 1 and page.dtype not in (np.float16, np.float64))
            or (page.samplesperpixel > 2 and page.dtype == np.uint16 and not planar)
        )
        if usual or page.samplesperpixel > 4 or page.imagedepth > 1:
            return None
        check_size(page.imagewidth, page.imagelength)
        samples = np.atleast_3d(page.asarray(maxworkers=1))
        samples = _to_uint16(np.moveaxis(samples, 0, -1) if planar else samples)
        return samples, int(page.tags.valueof("Orientation", 1)), page.iccprofile


def is_negative_tiff(image: Image.Image) -> bool:
    return getattr(image, "tag_v2", {}).get(_PHOTOMETRIC) == _WHITE_IS_ZERO


def _raw_mode(image: Any) -> str:
    arguments = image.tile[0].args
    return arguments if isinstance(arguments, str) else arguments[0]


def _deep_grey(image: Image.Image) -> np.ndarray:
    tags = getattr(image, "tag_v2", {})
    samples = _to_uint16(np.asarray(image))
    if tags.get(_BITS_PER_SAMPLE) == (12,):
        samples = np.rint(samples * np.float32(65535 / 4095)).astype(np.uint16)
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


def _to_uint16(samples: np.ndarray) -> np.ndarray:
    """Floats have white at 1, with room for highlights above it; integers at 65,535."""
    is_float = samples.dtype.kind == "f"
    low, high = samples.min(), samples.max()
    if not (-4 <= low <= high <= 4 if is_float else 0 <= low <= high <= 65535):
        scale = "0 to 1" if is_float else "0 to 65,535"
        raise UnreadableImageError(f"its samples run from {low} to {high}: scale them to {scale}")
    if is_float:
        samples = np.rint(samples.clip(0, 1).astype(np.float32) * 65535)
    return samples.astype(np.uint16)
