"""What still differs between two aligned pictures, after the edits that keep a copy a copy.

Each pixel's error is compared with what compression leaves in the rest of the same pair, so a pair
of clean files is held to a far stricter standard than a pair of battered ones.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from patchspark.core.dedup.kernels.pixels import enlarge, highest, spread_of
from patchspark.core.dedup.rendition import Rendition
from patchspark.core.dedup.tones import match_tones, median
from patchspark.core.keypoints.overlay import Overlay
from patchspark.core.keypoints.sampling import Octaves, smooth

THUMBNAIL = 70**2
"""In pixels."""
_UNTONED, _NO_LIMIT = (128.0, 1.0, 0.0), 10**9
_EDGES = np.array([4, 10, 25, 60], np.float32)
"""The classes of local contrast. Compression and resampling leave more where there is more."""
_MOST_ALLOWED = np.array([18, 22, 28, 40, 64], np.float32)
_LEAST_ALLOWED = np.array([10, 10, 12, 14, 18], np.float32)


@dataclass(frozen=True)
class Difference:
    """Arrays on one grid. Those of the two pictures have the first's and then the second's."""

    box: np.ndarray
    """What the grid covers of the first picture."""
    planes: np.ndarray
    """Shape (2, 3, rows, columns): luma and chroma as they are."""
    matched: np.ndarray
    """Shape (2, rows, columns): luma, with one picture brought to the other's tones."""
    inside: np.ndarray
    differs: np.ndarray
    unexplained: float
    """The usual error at edges, as a share of their contrast."""
    toned: bool
    """Whether one is lighter, darker or harder than the other."""

    @cached_property
    def alike(self) -> np.ndarray:
        """What is inside both, and not near anything that differs."""
        return self.inside & ~highest(self.differs, 5)


def difference_of(
    overlay: Overlay, views: tuple[Rendition, Rendition], *, in_print: bool = False
) -> Difference | None:
    """Over all that two pictures share. None if that is too little.

    `in_print`, a difference counts even if it is as fine as those that resampling leaves.
    """
    planes = _planes(overlay, views, in_print)
    if planes is None:
        return None
    outside = np.isnan(planes[0, 0] + planes[1, 0])
    outside[[0, -1]] = outside[:, [0, -1]] = True
    inside = ~highest(outside, 2 if outside.size > 4000 else 1)
    np.fmax(planes[:, 0], 0, out=planes[:, 0])
    within = np.flatnonzero(inside)
    if len(within) < 150 or inside.size < 400:
        return None
    some = within[:: len(within) // 4000 | 1]
    matched, gain, is_toned = match_tones(planes, some)
    gap = (matched[0] - matched[1]) * gain
    if not in_print:
        smooth(gap * inside, gap)
    error = np.abs(gap)
    contrast = np.minimum(spread_of(matched[0]), spread_of(matched[1])) * gain
    errors, contrasts = error.ravel()[some], contrast.ravel()[some]
    allowed = _in_print(error, contrast, inside) if in_print else _in_photos(errors, contrasts)
    differs = (error > allowed.min()) & inside
    rows = np.flatnonzero(differs)
    near = contrast.ravel()[rows]
    bar = np.maximum(allowed[np.searchsorted(_EDGES, near)], (0.03 if in_print else 0.22) * near)
    if is_toned:  # The curve is least sure in vivid colours, and where it was cut off.
        seen = planes.reshape(2, 3, -1)[..., rows]
        vividness = np.abs(seen[:, 1:]).max(axis=1)
        is_clipped = (np.abs(seen[:, 0] - 128) + 1.4 * vividness).max(axis=0) > 110
        bar += 3 + 0.25 * vividness.max(axis=0) + (0 if in_print else 10) * is_clipped
    differs.ravel()[rows] = error.ravel()[rows] > bar
    unexplained = median((errors / (contrasts + 10))[contrasts >= median(contrasts)])
    return Difference(overlay.overlap, planes, matched, inside, differs, unexplained, is_toned)


def _in_photos(errors: np.ndarray, contrasts: np.ndarray) -> np.ndarray:
    """The error that is allowed in each class of contrast."""
    kinds = np.searchsorted(_EDGES, contrasts)
    usual = np.array([median(errors[kinds == kind]) for kind in range(len(_EDGES) + 1)])
    # Compression rings some way from an edge, into what is flat in the cleaner picture.
    return (7 + 6 * np.maximum(usual, 0.45 * usual.max())).clip(_LEAST_ALLOWED, _MOST_ALLOWED)


def _in_print(error: np.ndarray, contrast: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """The same for a graphic. A thumbnail of one looks like that of many, so it must be exact."""
    at_edges = error[inside & (contrast > _EDGES[2])]
    if inside.size < THUMBNAIL or not len(at_edges):
        return np.full(len(_EDGES) + 1, 4.0)
    return np.full(len(_EDGES) + 1, min(7 + 2.4 * np.percentile(at_edges, 95), 45))


def _planes(
    overlay: Overlay, views: tuple[Rendition, Rendition], in_print: bool
) -> np.ndarray | None:
    box = overlay.overlap
    side = float(np.prod(box[1] - box[0])) ** 0.5 / overlay.step_in(box, _NO_LIMIT)

    def sampled(first: Octaves, second: Octaves, step: float) -> list[np.ndarray] | None:
        samples = Overlay(first, second, overlay.matrix, _UNTONED).sample(box, int(side / step) + 1)
        return [samples.first, samples.second] if samples else None

    # Steps of a little over a power of two, in the coarser picture's pixels, are quick to sample.
    step = 1.0 if in_print or side < 200 else 1.13 if side < 480 else 2.0
    if not (lumas := sampled(overlay.first, overlay.second, step)):
        return None
    planes = np.zeros((2, 3, *lumas[0].shape), np.float32)
    for luma, own in zip(lumas, planes, strict=True):
        smooth(luma, own[0])
    for band in (0, 1):
        chromas = sampled(views[0].chroma[band], views[1].chroma[band], 2 if side < 200 else 4)
        for chroma, own in zip(chromas or (), planes, strict=False):
            enlarge(chroma - 128, own[1 + band])
    return planes
