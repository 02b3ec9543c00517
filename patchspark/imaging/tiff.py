"""The TIFF layouts that Pillow refuses or misreads, through tifffile."""

import io
from typing import Any

import numpy as np
from PIL import Image

from patchspark.imaging.deep import to_uint16
from patchspark.imaging.header import UnreadableImageError, check_size
from patchspark.imaging.profiles import cmyk_in_srgb

_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB, _PALETTE, _CMYK, _YCBCR = 0, 1, 2, 3, 5, 6
_CHANNELS = {_WHITE_IS_ZERO: 1, _BLACK_IS_ZERO: 1, _RGB: 3, _PALETTE: 1, _CMYK: 4}
_SPARE, _PREMULTIPLIED, _ALPHA = 0, 1, 2
_JPEG = 7
_PILLOWS_COMPRESSIONS = (1, 2, 3, 4, 5, 6, _JPEG, 8, 32771, 32773, 32809, 32946)
_MAX_CHANNELS = 16


def unusual_tiff(content: bytes) -> tuple[np.ndarray, int, bytes | None] | None:
    """The samples, orientation and profile of the first page; None if Pillow reads it rightly.

    The samples are uint8 or uint16: grey or RGB, and then alpha if there is any.
    """
    from tifffile import TiffFile

    with TiffFile(io.BytesIO(content)) as tiff:
        page: Any = tiff.pages.first
        is_jpeg_colour = (page.photometric, page.compression) == (_YCBCR, _JPEG)
        channels = 3 if is_jpeg_colour else _CHANNELS.get(page.photometric)
        if not channels or page.imagedepth > 1 or _suits_pillow(page, channels):
            return None
        _check(page, len(content))
        planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]
        stored = planes[0] if len(planes) == 1 else np.moveaxis(planes[..., 0], 0, -1)
        colour, profile = _colour(page, stored[..., :channels])
        orientation = page.tags.valueof("Orientation", 1)
        samples = _with_alpha(page, colour, stored[..., channels:])
        return samples, int(orientation) if orientation in range(1, 9) else 1, profile


def _suits_pillow(page: Any, channels: int) -> bool:
    if page.compression not in _PILLOWS_COMPRESSIONS or page.sampleformat != 1:
        return False
    is_planar = page.planarconfig == 2 and page.samplesperpixel > 1
    if page.samplesperpixel > channels:
        has_alpha = page.samplesperpixel == 4 and page.extrasamples == (_ALPHA,)
        return has_alpha and channels == 3 and not is_planar and page.bitspersample == 8
    if page.bitspersample == 16:
        return page.photometric == _BLACK_IS_ZERO
    return page.bitspersample == 8 or (channels == 1 and page.bitspersample in (1, 2, 4))


def _check(page: Any, file_size: int) -> None:
    check_size(page.imagewidth, page.imagelength)
    check_size(page.tilewidth, page.tilelength)
    if page.samplesperpixel > _MAX_CHANNELS:
        raise UnreadableImageError(f"it has more than {_MAX_CHANNELS} channels")
    if max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))) > file_size:
        raise UnreadableImageError("image file is truncated")


def _colour(page: Any, stored: np.ndarray) -> tuple[np.ndarray, bytes | None]:
    if page.photometric == _PALETTE:
        return (page.colormap.T >> 8).astype(np.uint8)[stored[..., 0].astype(int)], page.iccprofile
    colour = _full_range(stored, page.bitspersample)
    if page.photometric == _CMYK:
        inks = (colour >> 8 * (colour.itemsize - 1)).astype(np.uint8)
        image = Image.frombytes("CMYK", inks.shape[1::-1], inks.tobytes())
        return cmyk_in_srgb(image, page.iccprofile), None
    return ~colour if page.photometric == _WHITE_IS_ZERO else colour, page.iccprofile


def _with_alpha(page: Any, colour: np.ndarray, extras: np.ndarray) -> np.ndarray:
    """A spare channel, such as an editor's selection or a scanner's infrared, is no alpha."""
    kinds = (page.extrasamples or (_ALPHA,))[: extras.shape[2]]
    place = next((place for place, kind in enumerate(kinds) if kind != _SPARE), None)
    if place is None:
        return colour
    alpha = _full_range(extras[..., place, None], page.bitspersample)
    alpha = (alpha >> 8 * (alpha.itemsize - colour.itemsize)).astype(colour.dtype)
    if kinds[place] == _PREMULTIPLIED:
        white = np.iinfo(colour.dtype).max
        colour = (colour * np.uint32(white) // alpha.clip(1)).clip(0, white).astype(colour.dtype)
    return np.dstack([colour, alpha])


def _full_range(samples: np.ndarray, bits: int) -> np.ndarray:
    if samples.dtype.kind not in "ub":
        return to_uint16(samples)
    if 255 % (white := 2**bits - 1) == 0:
        return samples.astype(np.uint8) * np.uint8(255 // white)
    return to_uint16(samples, bits)
