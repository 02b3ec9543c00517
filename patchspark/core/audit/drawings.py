"""When drawn content is a copy after all: a whole chart or page, or a passage."""

import numpy as np
from scipy.ndimage import maximum_filter

from patchspark.core.audit.common import seams, slopes_of
from patchspark.core.audit.growth import Patch
from patchspark.core.keypoints.agreement import Comparison, compare
from patchspark.core.keypoints.geometry import apply, pose
from patchspark.core.keypoints.overlay import FIRM, Overlay

_FINE_SIDE = 640
"""At this many samples a side, a chart's thin line still shows."""
_FILLED = 0.3
"""A query is mostly one thing if what it shares fills this much of its rows and columns."""
_PASSAGE_SIDE = 128


def is_small(overlay: Overlay) -> bool:
    """Whether the query would cover only a part of the source, as a logo does."""
    query, source = _areas(overlay)
    return query < source / 2


def is_filled(overlay: Overlay) -> bool:
    """Whether what the two share is solid, as a logo is and a pair of axes is not."""
    if not (found := compare(overlay, 128)):
        return False
    rows, cols = ((found.agree > 0.5).any(axis=axis).sum() for axis in (1, 0))
    return bool(found.agree.sum() >= _FILLED * rows * cols)


def is_whole_copy(overlay: Overlay) -> bool:
    """Whether most of one picture lies in the other, and nothing but an addition differs."""
    shared = np.prod(overlay.overlap[1] - overlay.overlap[0])
    if shared < 0.5 * min(_areas(overlay)):
        return False
    rough = compare(overlay, 96)
    if not rough or rough.disagree.sum() > 0.3 * rough.agree.sum():
        return False
    exact = overlay.aligned(overlay.overlap, _FINE_SIDE // 2, 3, FIRM)
    fine = compare(exact, _FINE_SIDE) if exact else None
    return fine is not None and _only_added_to(fine)


def is_passage(patch: Patch, comparison: Comparison) -> bool:
    """Whether a large, dense drawing has moved, unchanged, and is not stuck on both pictures.

    What stays in its place belongs to a template, as a menu or a letterhead does.
    """
    overlay, box = patch
    if min(comparison.first.shape) < _PASSAGE_SIDE or comparison.agree.mean() < 0.35:
        return False
    places = [apply(frame, box.mean(axis=0)) for frame in overlay.frames]
    moved = np.abs(places[0] * pose(overlay.matrix).scale - places[1]).min() > 4
    unchanged = comparison.disagree.sum() < 0.02 * comparison.agree.sum()
    return bool(moved and unchanged and sum(seams(patch)[1:3]) < 0.4)


def _only_added_to(found: Comparison) -> bool:
    """A stamp or a note adds strokes to one picture. Other data also takes some away."""
    own, other = (np.abs(slopes_of(image)) for image in (found.first, found.second))
    lone = [
        found.disagree[(one > 8) & (maximum_filter(another, 3) < one / 4)].sum()
        for one, another in ((own, other), (other, own))
    ]
    agreeing = found.agree[np.minimum(own, other) > 8].sum()
    differing = found.disagree[np.maximum(own, other) > 8].sum()
    return bool(min(lone) < 0.01 * agreeing and differing < 0.2 * agreeing)


def _areas(overlay: Overlay) -> tuple[float, float]:
    """Of the query and of the source, in the query's pixels."""
    query, source = (float(np.prod(picture.shape)) for picture in (overlay.first, overlay.second))
    return query, source / pose(overlay.matrix).scale ** 2
