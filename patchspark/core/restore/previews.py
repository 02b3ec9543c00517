"""The pictures of one image that a report shows."""

from base64 import b64encode
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import uniform_filter

from patchspark.imaging.decode import Picture, to_float
from patchspark.imaging.encode import encode, to_uint8
from patchspark.imaging.resize import shrink

_CROP_SIDE = 128
_OVERVIEW_SIDE = 480
_SEARCH_SIDE = 512


@dataclass(frozen=True)
class Preview:
    """Files in base 64: a JPEG of the whole result, and PNG crops."""

    overview: str
    box: list[float]
    """Top, left, height and width of the crops, in fractions of the image."""
    before: str
    after: str
    truth: str | None


def preview(before: Picture, after: Picture, truth: Picture | None) -> Preview:
    """Cut the same crop from each picture, where the result has the most detail."""
    size = np.array(after.colour.shape[:2])
    sides = np.minimum(size, _CROP_SIDE)
    corner = busiest_corner(after, _CROP_SIDE)
    window = tuple(slice(start, start + side) for start, side in zip(corner, sides, strict=True))

    def crop(picture: Picture) -> str:
        return b64encode(encode(part(picture, window))).decode()

    step = max(1, size.max() // (4 * _OVERVIEW_SIDE))
    overview = shrink(to_uint8(part(after, np.s_[::step, ::step])), _OVERVIEW_SIDE)
    return Preview(
        b64encode(encode(overview, "JPEG", quality=90, subsampling=0)).decode(),
        [*(corner / size), *(sides / size)],
        crop(before),
        crop(after),
        crop(truth) if truth else None,
    )


def part(picture: Picture, window: tuple[slice, ...]) -> np.ndarray:
    """Some of a picture, in three channels on white."""
    alpha = None if picture.alpha is None else picture.alpha[window]
    return Picture(to_float(picture.colour[window]).clip(0, 1), alpha, picture.format).on_white()


def busiest_corner(picture: Picture, side: int) -> np.ndarray:
    """The top-left pixel of the square with the most detail."""
    size = np.array(picture.colour.shape[:2])
    step = max(1, size.max() // _SEARCH_SIDE)
    grey = to_float(part(picture, np.s_[::step, ::step])).mean(axis=2)
    detail = uniform_filter(np.abs(grey - uniform_filter(grey, 5)), max(1, side // step))
    centre = step * np.array(np.unravel_index(detail.argmax(), detail.shape))
    return np.clip(centre - side // 2, 0, np.maximum(size - side, 0))
