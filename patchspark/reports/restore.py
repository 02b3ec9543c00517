"""The before-and-after report of `upscale` and `denoise`."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import uniform_filter

from patchspark.core.restore.results import Restoration, RestoredImage
from patchspark.imaging.decode import Picture, to_float
from patchspark.reports.page import photo_uri, pixels_uri, render

PICTURED = 24
"""How many images are shown as well as listed, so that the page stays small."""

_CROP_SIDE = 128
_OVERVIEW_SIDE = 480
_SEARCH_SIDE = 512


@dataclass(frozen=True)
class Comparison:
    """One image's pictures, as data URIs."""

    image: RestoredImage
    overview: str
    box: tuple[float, ...]
    """Top, left, height and width of the crops, in fractions of the image."""
    before: str
    after: str
    truth: str | None


def compare(
    image: RestoredImage, before: Picture, after: Picture, truth: Picture | None
) -> Comparison:
    """Cut the same crop from each picture, where the result has the most detail."""
    size = np.array(after.colour.shape[:2])
    sides = np.minimum(size, _CROP_SIDE)
    corner = np.clip(_busiest_point(after) - sides // 2, 0, size - sides)
    window = tuple(slice(start, start + side) for start, side in zip(corner, sides, strict=True))

    def crop(picture: Picture) -> str:
        return pixels_uri(_part(picture, window))

    step = max(1, size.max() // (4 * _OVERVIEW_SIDE))
    return Comparison(
        image,
        photo_uri(_part(after, np.s_[::step, ::step]), _OVERVIEW_SIDE),
        (*(corner / size), *(sides / size)),
        crop(before),
        crop(after),
        crop(truth) if truth else None,
    )


def restoration_report(
    result: Restoration, comparisons: list[Comparison], factor: int | None
) -> bytes:
    return render("restore.html", summary=result.summary, comparisons=comparisons, factor=factor)


def _part(picture: Picture, window: tuple[slice, ...]) -> np.ndarray:
    alpha = None if picture.alpha is None else picture.alpha[window]
    return Picture(to_float(picture.colour[window]).clip(0, 1), alpha, picture.format).on_white()


def _busiest_point(picture: Picture) -> np.ndarray:
    step = max(1, max(picture.colour.shape) // _SEARCH_SIDE)
    grey = to_float(_part(picture, np.s_[::step, ::step])).mean(axis=2)
    detail = uniform_filter(np.abs(grey - uniform_filter(grey, 5)), max(1, _CROP_SIDE // step))
    return step * np.array(np.unravel_index(detail.argmax(), detail.shape))
