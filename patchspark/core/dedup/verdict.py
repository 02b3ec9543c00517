"""Decides on the pixels whether two pictures are copies, and which of them to keep."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from patchspark.core.dedup.colours import compare_colours
from patchspark.core.dedup.content import is_graphic
from patchspark.core.dedup.difference import Difference, difference_of
from patchspark.core.dedup.marks import marked_sides
from patchspark.core.dedup.surround import surround_of
from patchspark.core.dedup.views import PRINT_SIDE, USUAL_SIDE, View
from patchspark.core.keypoints.agreement import compare
from patchspark.core.keypoints.geometry import compose, inverse
from patchspark.core.keypoints.overlay import LOOSE, Overlay, align

Viewer = Callable[[int], View]
"""Gives a picture at about some side."""

_GRID, _PRINT_GRID = 320, 1400
_LEAST_SHARE = 0.1
"""Of the larger picture. Less is a piece of it, which `audit` traces."""
_MOST_UNEXPLAINED = 0.075
_MOST_MOVED = 0.04


@dataclass(frozen=True)
class Side:
    """One of two pictures that show the same, as it compares with the other."""

    shared: float
    """The share of its area that the other shows too."""
    more: float
    """The share of its scene that the other lacks."""
    detail: float
    """Its pixels to one of the other's, along the axis where it has fewest."""
    marked: bool
    framed: bool
    collage: bool
    grey: bool
    toned: bool
    square: bool
    blockiness: float
    bytes_per_pixel: float


@dataclass(frozen=True)
class Likeness:
    """Two pictures show the same where they overlap, but for marks."""

    matrix: np.ndarray
    """From the first picture's own pixels to the second's."""
    first: Side
    second: Side
    graphic: bool

    def reversed(self) -> "Likeness":
        return Likeness(inverse(self.matrix), self.second, self.first, self.graphic)


def likeness_of(first: Viewer, second: Viewer, matrix: np.ndarray) -> Likeness | str:
    """Compare two pictures, from a rough transform. If they are not alike, say why not."""
    views = first(USUAL_SIDE), second(USUAL_SIDE)
    overlay = _aligned(views, matrix)
    if not overlay or not (difference := difference_of(overlay, views, _GRID)):
        return "unlike"
    matrix = _rescaled(overlay.matrix, 1 / views[0].reduction, 1 / views[1].reduction)
    if difference.unexplained > _MOST_UNEXPLAINED:
        return "unlike in detail"
    graphic = all(is_graphic(luma, difference.inside) for luma in difference.planes[:, 0])
    if (marked := marked_sides(difference)) is None or (graphic and marked):
        return "changed"
    if difference.moved > _MOST_MOVED:
        return "moved"
    recoloured, grey = compare_colours(difference)
    if recoloured:
        return "recoloured"
    if graphic and not _same_print(first, second, matrix, difference):
        return "changed in print"
    sides = [
        _side(views[side], views[1 - side], turn, difference, graphic, side in marked, grey[side])
        for side, turn in enumerate((overlay.matrix, inverse(overlay.matrix)))
    ]
    if min(side.shared for side in sides) < _LEAST_SHARE:
        return "a small piece"
    return Likeness(matrix, *sides, graphic)


def _aligned(views: tuple[View, View], matrix: np.ndarray) -> Overlay | None:
    """Most candidates end here, after a coarse look."""
    start = _rescaled(matrix.astype(np.float64), views[0].reduction, views[1].reduction)
    overlay = align(views[0].luma, views[1].luma, start, (24, 48))
    if not overlay or not (coarse := compare(overlay, 48)):
        return None
    agreeing = coarse.agree.sum()
    if agreeing < 40 or agreeing < 1.2 * coarse.disagree.sum():
        return None
    return overlay.aligned(overlay.overlap, 110, 2, LOOSE)


def _same_print(first: Viewer, second: Viewer, matrix: np.ndarray, seen: Difference) -> bool:
    """One figure may be all that tells two forms apart, so graphics get a closer look."""
    if seen.inside.size > 0.9 * _GRID**2:
        views = first(PRINT_SIDE), second(PRINT_SIDE)
        start = _rescaled(matrix, views[0].reduction, views[1].reduction)
        overlay = align(views[0].luma, views[1].luma, start, (_GRID,))
        if not overlay or not (closer := difference_of(overlay, views, _PRINT_GRID)):
            return False
        seen = closer
    return bool(seen.differs.sum() < 2)


def _side(
    view: View,
    other: View,
    matrix: np.ndarray,
    difference: Difference,
    graphic: bool,
    marked: bool,
    grey: bool,
) -> Side:
    surround = surround_of(view.luma, other.luma, matrix, graphic)
    stretches = np.linalg.svd(matrix[:, :2], compute_uv=False) * other.reduction / view.reduction
    return Side(
        shared=surround.shared,
        more=surround.more,
        detail=float(1 / stretches.max()),
        marked=marked,
        framed=surround.framed,
        collage=surround.collage,
        grey=grey,
        toned=difference.toned,
        square=view.luma.shape[0] == view.luma.shape[1],
        blockiness=view.blockiness,
        bytes_per_pixel=view.bytes_per_pixel,
    )


def _rescaled(matrix: np.ndarray, first: float, second: float) -> np.ndarray:
    """The transform between the two pictures once they are reduced by these factors."""
    return compose(matrix, np.eye(2, 3) * first) / second
