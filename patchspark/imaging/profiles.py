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


def grey_curve(transform: "ImageCmsTransform") -> np.ndarray:
    """The sRGB level of each of the 256 greys."""
    ramp = Image.fromarray(np.arange(256, dtype=np.uint8)[None])
    return np.asarray(transform.apply(ramp))[0, :, 1]


def _changes_nothing(transform: "ImageCmsTransform", mode: str) -> bool:
    before: np.ndarray
    if mode == "L":
        before, after = np.arange(256), grey_curve(transform)
    else:
        before = np.stack(np.meshgrid(_LEVELS, _LEVELS, _LEVELS), axis=-1).reshape(1, -1, 3)
        after = np.asarray(transform.apply(Image.fromarray(before)))
    return bool(np.abs(after.astype(int) - before).max() <= 1)
