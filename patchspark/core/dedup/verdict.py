"""Decides on the pixels whether two pictures are copies, and which of them to keep."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from patchspark.core.dedup.colours import compare_colours
from patchspark.core.dedup.content import pictorial_part
from patchspark.core.dedup.difference import THUMBNAIL, Difference, difference_of
from patchspark.core.dedup.exposure import Exposure
from patchspark.core.dedup.kernels.pixels import highest
from patchspark.core.dedup.marks import marked_sides
from patchspark.core.dedup.motion import Motion, motion_of
from patchspark.core.dedup.rendition import PRINT_SIDE, USUAL_SIDE, Rendition
from patchspark.core.dedup.surround import surround_of
from patchspark.core.keypoints.agreement import compare
from patchspark.core.keypoints.evidence import evidence
from patchspark.core.keypoints.geometry import apply, compose, corners, inverse, pose, stretch
from patchspark.core.keypoints.overlay import Overlay, align

Viewer = Callable[[int], Rendition]
"""Gives a picture at about some side."""

_LEAST_AGREEING = 40
"""Textured samples of the coarse look."""
_LEAST_SHARE = 0.1
"""Of the larger picture. Less is a piece of it, which `audit` traces."""
_MOST_UNEXPLAINED = 0.075
_MOST_MOVED = 0.04
_LEAST_EVIDENCE, _EVIDENCE_PER_ERROR = 12.0, 400.0
"""The more that is unexplained, the more detail must agree."""
_FOR_SYMMETRY = 5
"""The two halves of a car or a bowl are rough mirror images, so those need so many times more."""
_NUDGE, _FAITHFUL = 0.025, 0.03
"""A picture that was only resized lies this near its place, and leaves this little unexplained."""
_MOST_RETOUCHED = 0.005
"""The share of a photo that may differ for no known reason, if it is still to be a leak."""
_SOFTER, _MOST_SHOWN = 1.2, 0.4
"""A picture is blurred if the other has its detail this much more strongly, and if that is no more
than this share of the other's. Added noise fails the first test, and sharpening the second."""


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
    """Whether it has a stamp or a caption over what the other shows."""
    framed: bool
    lettered: bool
    collage: bool
    has_more_frames: bool
    grey: bool
    banded: bool
    """Whether it is a photo that was cut down to a palette, as a GIF is."""
    blurred: bool
    square: bool
    blockiness: float
    bytes_per_pixel: float
    exposure: Exposure
    stem: str


@dataclass(frozen=True)
class Likeness:
    """Two pictures show the same where they overlap, but for marks."""

    matrix: np.ndarray
    """From the first picture's own pixels to the second's."""
    first: Side
    second: Side
    graphic: bool
    toned: bool
    retouched: bool
    """Whether a few specks differ that are no marks: a bird, or the trace of a harsh edit."""

    def reversed(self) -> "Likeness":
        return replace(self, matrix=inverse(self.matrix), first=self.second, second=self.first)


def likeness_of(first: Viewer, second: Viewer, matrix: np.ndarray) -> Likeness | str:
    """Compare two pictures, from a rough transform. If they are not alike, say why not."""
    views = first(USUAL_SIDE), second(USUAL_SIDE)
    if not (overlay := _aligned(views, matrix)) or not (laid := _laid(overlay, views)):
        return "unlike"
    overlay, difference, motion = laid
    matrix = _rescaled(overlay.matrix, 1 / views[0].reduction, 1 / views[1].reduction)
    if difference.unexplained > _MOST_UNEXPLAINED:
        return "unlike in detail"
    if motion.moved > _MOST_MOVED:
        return "moved"
    if not _is_only_resized(overlay, difference) and not _is_beyond_chance(overlay, difference):
        return "too plain"
    marks = marked_sides(difference)
    marked, is_retouched = marks or set(), marks is None
    if is_retouched and difference.differs.sum() > _MOST_RETOUCHED * difference.inside.sum():
        return "changed"
    recoloured, grey = compare_colours(difference)
    if recoloured:
        return "recoloured"
    pictorial = _pictorial(difference, views, int(0 in marked))
    graphic = pictorial is not None
    if graphic and is_retouched:
        return "changed in print"
    if pictorial is not None and marked:
        # On a page or a screen, what looks like a stamp is the content.
        if (difference.differs & pictorial).sum() < 0.5 * difference.differs.sum():
            return "changed in print"
    elif pictorial is not None and not _same_print(first, second, matrix, pictorial):
        return "changed in print"
    turns, blurred = (overlay.matrix, inverse(overlay.matrix)), _blurred_sides(difference)
    sides = [
        _side(views[n], views[1 - n], turns[n], graphic, n in marked, grey[n], blurred[n])
        for n in (0, 1)
    ]
    if min(side.shared for side in sides) < _LEAST_SHARE:
        return "a small piece"
    return Likeness(matrix, sides[0], sides[1], graphic, difference.toned, is_retouched)


def _aligned(views: tuple[Rendition, Rendition], matrix: np.ndarray) -> Overlay | None:
    """Most candidates end here, after a coarse look."""
    start = _rescaled(matrix.astype(np.float64), views[0].reduction, views[1].reduction)
    overlay = align(views[0].luma, views[1].luma, start, (24, 48))
    if not overlay or not (coarse := compare(overlay, 48)):
        return None
    # A large stamp can drag the alignment away from a start that was right, and on a plain
    # picture it may slide along the one edge.
    unmoved = replace(overlay, matrix=start)
    has_slid = _is_corner_to_corner(unmoved) and not _is_corner_to_corner(overlay)
    before = compare(unmoved, 48) if has_slid or coarse.disagree.any() else None
    if before and before.agree.sum() >= (0.95 if has_slid else 1) * coarse.agree.sum():
        overlay, coarse = unmoved, before
    is_like = coarse.agree.sum() > max(_LEAST_AGREEING, 1.1 * coarse.disagree.sum())
    return overlay if is_like and _has_detail(coarse.first) else None


def _laid(
    overlay: Overlay, views: tuple[Rendition, Rendition], *, in_print: bool = False
) -> tuple[Overlay, Difference, Motion] | None:
    """The difference, once the alignment is as good as the parts that are alike can make it."""
    for is_last in (False, False, True):
        if not (difference := difference_of(overlay, views, in_print=in_print)):
            return None
        motion = motion_of(difference)
        is_settled = difference.unexplained < 0.04 and not difference.differs.any()
        is_hopeless = difference.unexplained > _MOST_UNEXPLAINED and motion.moved > 0.4
        if is_last or is_settled or is_hopeless or motion.misaligned < (0.1 if in_print else 0.25):
            break
        overlay = replace(overlay, matrix=compose(overlay.matrix, motion.correction))
    assert difference
    return overlay, difference, motion


def _is_only_resized(overlay: Overlay, difference: Difference) -> bool:
    """Whether the two agree from corner to corner as they are, with nothing fitted to help."""
    if difference.toned or difference.unexplained > _FAITHFUL or difference.differs.any():
        return False
    return _is_corner_to_corner(overlay)


def _is_corner_to_corner(overlay: Overlay) -> bool:
    first, second = overlay.first, overlay.second
    shifts = apply(overlay.matrix - stretch(first.shape, second.shape), corners(first.box))
    return bool((np.abs(shifts) < _NUDGE * np.array(second.shape)).all())


def _is_beyond_chance(overlay: Overlay, difference: Difference) -> bool:
    """Any edge or ramp fits any other, once it may be turned, squashed and toned."""
    needed = _LEAST_EVIDENCE + _EVIDENCE_PER_ERROR * difference.unexplained
    if difference.unexplained > _FAITHFUL and pose(overlay.matrix).flipped:
        needed *= _FOR_SYMMETRY

    def evidence_in(rows: slice) -> float:
        lumas = np.where(difference.inside[rows], difference.matched[:, rows], np.float32(np.nan))
        return evidence(*lumas)

    # Most photos have far more than enough in a band across their middle.
    height = len(difference.inside)
    band = slice(height * 3 // 7, height * 4 // 7)
    return evidence_in(band) > 3 * needed or evidence_in(slice(None)) > needed


def _blurred_sides(difference: Difference) -> list[bool]:
    """Whether each lacks much of the other's fine detail, as an enlarged thumbnail does."""
    rows, cols = np.nonzero(difference.alike[::3, ::3])
    lumas, rows, cols = difference.planes[:, 0], 3 * rows, 3 * cols
    if len(rows) < THUMBNAIL / 9:
        return [False, False]
    around = sum(lumas[:, rows + a, cols + b] for a, b in ((-1, 0), (1, 0), (0, -1), (0, 1)))
    here = lumas[:, rows, cols]
    curvatures = (around - 4 * here) / (here.std(axis=1, keepdims=True) + 1)
    shared = (curvatures[0] * curvatures[1]).sum()
    energies = np.square(curvatures).sum(axis=1)
    return ((_SOFTER * energies < shared) & (shared < _MOST_SHOWN * energies[::-1])).tolist()


def _pictorial(
    difference: Difference, views: tuple[Rendition, Rendition], side: int
) -> np.ndarray | None:
    """`pictorial_part` of one side. In a thumbnail print is a blur, so the larger picture says."""
    if difference.inside.size > 4 * THUMBNAIL:
        return pictorial_part(difference.planes[side, 0], difference.inside)
    luma = max((view.luma.luma for view in views), key=np.size).astype(np.float32)
    is_faint = luma.size < THUMBNAIL and luma.std() < 25
    is_photo = not is_faint and pictorial_part(luma, np.ones(luma.shape, bool)) is None
    return None if is_photo else np.zeros_like(difference.inside)


def _has_detail(luma: np.ndarray) -> bool:
    """Blank pictures, gradients and stripes are all alike, and so are no one's copies."""
    return all((np.abs(np.diff(luma, 2, axis)) > 2.5).sum() >= 8 for axis in (0, 1))


def _same_print(first: Viewer, second: Viewer, matrix: np.ndarray, pictorial: np.ndarray) -> bool:
    """One figure may be all that tells two forms apart, so graphics get a closer look."""
    views = first(PRINT_SIDE), second(PRINT_SIDE)
    start = _rescaled(matrix, views[0].reduction, views[1].reduction)
    if not (laid := _laid(Overlay(views[0].luma, views[1].luma, start), views, in_print=True)):
        return False
    places = np.argwhere(laid[1].differs) * pictorial.shape // laid[1].differs.shape
    return bool((~highest(pictorial, 3)[tuple(places.T)]).sum() < 2)


def _side(
    view: Rendition,
    other: Rendition,
    matrix: np.ndarray,
    graphic: bool,
    marked: bool,
    grey: bool,
    blurred: bool,
) -> Side:
    surround = surround_of(view.luma, other.luma, matrix, graphic)
    stretches = np.linalg.svd(matrix[:, :2], compute_uv=False) * other.reduction / view.reduction
    return Side(
        shared=surround.shared,
        more=surround.more,
        detail=float(1 / stretches.max()),
        marked=marked,
        framed=surround.framed,
        lettered=surround.lettered,
        collage=surround.collage,
        has_more_frames=view.has_more_frames,
        grey=grey,
        banded=view.has_palette and not (graphic or other.has_palette),
        blurred=blurred,
        square=view.luma.shape[0] == view.luma.shape[1],
        blockiness=view.blockiness,
        bytes_per_pixel=view.bytes_per_pixel,
        exposure=view.exposure,
        stem=view.stem,
    )


def _rescaled(matrix: np.ndarray, first: float, second: float) -> np.ndarray:
    """The transform between the two pictures once they are reduced by these factors."""
    return compose(matrix, np.eye(2, 3) * first) / second
