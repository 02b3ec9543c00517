"""When drawn content is a copy after all: a whole chart or page, a passage, a sought logo."""

import numpy as np
from scipy.ndimage import maximum_filter

from patchspark.core.audit.common import seams, slopes_of
from patchspark.core.audit.growth import Patch
from patchspark.core.keypoints.agreement import Comparison, compare
from patchspark.core.keypoints.geometry import apply, pose
from patchspark.core.keypoints.overlay import FIRM, Overlay
from patchspark.core.keypoints.sampling import sample

_FINE_SIDE = 640
"""At this many samples a side, a chart's thin line still shows."""
_HELD_IF_ASKED, _HELD_UNASKED = 0.55, 0.7
"""The share of a thing's edges that a source must have."""
_HELD_IN_MIDDLE, _MIDDLE = 0.6, 1.5
"""The same for its middle: what lies within this squared distance, in deviations of its edges."""
_FILLED = 0.3
"""A query is mostly one thing if what it shares fills this much of its rows and columns."""
_PASSAGE_SIDE = 128


def is_small(overlay: Overlay) -> bool:
    """Whether the query would cover only a part of the source, as a logo does."""
    query, source = _areas(overlay)
    return query < source / 2


def held_thing(overlay: Overlay, *, asked: bool) -> float:
    """If the source holds the thing that the query shows, the share of its edges; else 0.

    Whatever else the source has there is ignored: it is the photo behind a logo.
    """
    if not (found := compare(overlay, 128)):
        return 0.0
    rows, cols = ((found.agree > 0.5).any(axis=axis).sum() for axis in (1, 0))
    if not asked and found.agree.sum() < _FILLED * rows * cols:
        return 0.0
    smoothed = found.smoothed()
    own, other = slopes_of(smoothed.first), slopes_of(smoothed.second)
    energy, along = np.abs(own) ** 2, (own * other.conj()).real
    # A thing's outline may be lighter than one ground and darker than another.
    parallel = (along > 0.8 * np.abs(own * other)) | (along < -0.95 * np.abs(own * other))
    held = parallel & (np.abs(along) > 0.2 * energy)
    # Badges share a rim, which outweighs the name or the sign that tells them apart.
    middle = _middle_of(energy)
    if energy[middle & held].sum() < _HELD_IN_MIDDLE * energy[middle].sum() - 0.01 * energy.sum():
        return 0.0
    whole = np.empty(np.rint(overlay.first.shape / found.steps).astype(int), np.float32)
    sample(overlay.first, np.eye(2, 3) * found.steps[:, None], whole)
    shown = np.square(np.abs(slopes_of(found.first))).sum()
    in_view = min(1, shown / (np.square(np.abs(slopes_of(whole))).sum() + 1))
    share = float(energy[held].sum() / (energy.sum() + 1) * in_view)
    return share if share >= (_HELD_IF_ASKED if asked else _HELD_UNASKED) else 0.0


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


def _middle_of(energy: np.ndarray) -> np.ndarray:
    weights, distance = energy + 1e-6, np.zeros(energy.shape)
    for places in np.indices(energy.shape):
        squares = (places - np.average(places, weights=weights)) ** 2
        distance += squares / np.average(squares, weights=weights)
    return distance < _MIDDLE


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
