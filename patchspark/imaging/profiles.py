"""Embedded ICC profiles."""

import io
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

if TYPE_CHECKING:
    from PIL.ImageCms import ImageCmsTransform

_LEVELS = np.array([0, 8, 24, 64, 128, 192, 255], np.uint8)


@lru_cache(maxsize=32)
def transform_to_srgb(profile: bytes, mode: str) -> "ImageCmsTransform | None":
    """From 8-bit "L", "RGB" or "CMYK" samples, or None where they should be taken as they are.

    That is so for a profile that is broken or meant for another mode, which viewers pass over,
    and for the many sRGB profiles, known by their effect rather than their name.
    """
    from PIL import ImageCms

    try:
        transform = ImageCms.buildTransform(
            io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB"
        )
    except ImageCms.PyCMSError:
        return None
    return None if mode != "CMYK" and _changes_nothing(transform, mode) else transform


def in_srgb(colour: np.ndarray, profile: bytes) -> np.ndarray:
    """Convert uint8 or uint16 samples of shape (height, width, 1 or 3)."""
    is_grey, is_deep = colour.shape[2] == 1, colour.dtype == np.uint16
    transform = transform_to_srgb(profile, "L" if is_grey else "RGB")
    if not transform:
        return colour
    if is_grey and is_deep:
        curve = np.interp(np.arange(65536) / 257, np.arange(256), _grey_curve(transform))
        return np.rint(curve * 257).astype(np.uint16)[colour]
    if is_grey:
        return _grey_curve(transform)[colour]
    if is_deep:  # Pillow's colour management stops at 8 bits.
        from imagecodecs import cms_profile, cms_transform

        samples, srgb = np.ascontiguousarray(colour), cms_profile("srgb")
        return cms_transform(samples, profile, srgb, colorspace="rgb", outcolorspace="rgb")
    return np.asarray(transform.apply(Image.fromarray(colour)))


def cmyk_in_srgb(image: Image.Image, profile: bytes | None) -> np.ndarray:
    transform = transform_to_srgb(profile, "CMYK") if profile else None
    return np.asarray(transform.apply(image) if transform else image.convert("RGB"))


def _grey_curve(transform: "ImageCmsTransform") -> np.ndarray:
    """The sRGB level of each of the 256 greys."""
    ramp = Image.fromarray(np.arange(256, dtype=np.uint8)[None])
    return np.asarray(transform.apply(ramp))[0, :, 1]


def _changes_nothing(transform: "ImageCmsTransform", mode: str) -> bool:
    before: np.ndarray
    if mode == "L":
        before, after = np.arange(256), _grey_curve(transform)
    else:
        before = np.stack(np.meshgrid(_LEVELS, _LEVELS, _LEVELS), axis=-1).reshape(1, -1, 3)
        after = np.asarray(transform.apply(Image.fromarray(before)))
    return bool(np.abs(after.astype(int) - before).max() <= 1)
