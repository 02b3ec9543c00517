"""Whether a source holds the one thing that a query shows, such as a logo, on any ground.

Only the thing's edges are compared, and only by their direction. The source's are taken in colour,
since red ink on a grey wall has no edge in luma. Ink may be lighter than one part of the ground and
darker than another, so edges need agree in sign only with those nearby.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter

from patchspark.core.audit.common import slopes_of
from patchspark.core.audit.photo import Photo
from patchspark.core.keypoints.geometry import compose
from patchspark.core.keypoints.overlay import Overlay
from patchspark.core.keypoints.sampling import sample

_SIDE = 96
_NEARBY = 7
"""The side of a neighbourhood, in samples."""
_NOISE = 4.0
"""A squared slope that compression alone may cause."""
_FOLLOWS = 0.6
"""How nearly the edges of a neighbourhood must run alike, from 0 to 1."""
_HELD, _HELD_IN_EACH_PART = 0.7, 0.5
"""The share of a thing's edges that a source must have."""
_MIDDLE = 1.5
"""A thing's middle lies within this squared distance, in deviations of its edges."""
_WORTH_NUDGING, _MOST_NUDGES = 0.45, 3


class Held(NamedTuple):
    overlay: Overlay
    share: float
    """Of the thing's edges."""


class _Match(NamedTuple):
    overlay: Overlay
    weights: np.ndarray
    """Of the thing's edge at each sample. They sum to the share of it that is within the source."""
    likeness: np.ndarray

    @property
    def worth(self) -> float:
        return float((self.weights * self.likeness).sum())

    @property
    def held(self) -> np.ndarray:
        return self.weights * (self.likeness > _FOLLOWS)

    def is_enough(self) -> bool:
        """Badges share a rim, and brands an emblem, which outweighs the name beside it."""
        held = self.held
        return bool(held.sum() >= _HELD) and all(
            held[part].sum() >= _HELD_IN_EACH_PART * self.weights[part].sum() - 0.003
            for part in _parts(self.weights)
        )


def held_thing(overlays: list[Overlay], source: Photo) -> Held | None:
    """From some guesses at the alignment. None if the source does not hold it."""
    best = _best(overlays, source)
    for _ in range(_MOST_NUDGES):
        if not best or best.is_enough() or best.held.sum() < _WORTH_NUDGING:
            break
        nudged = _best(_nudged(best), source)
        if not nudged or nudged.worth <= best.worth:
            break
        best = nudged
    return Held(best.overlay, float(best.held.sum())) if best and best.is_enough() else None


def _best(overlays: list[Overlay], source: Photo) -> _Match | None:
    matches = filter(None, (_match(overlay, source) for overlay in overlays))
    return max(matches, key=lambda match: match.worth, default=None)


def _match(overlay: Overlay, source: Photo) -> _Match | None:
    step = overlay.step_in(overlay.first.box, _SIDE)
    shape, grid = [round(side / step) for side in overlay.first.shape], np.eye(2, 3) * step
    if min(shape) < _NEARBY:
        return None
    thing = np.empty(shape, np.float32)
    sample(overlay.first, grid, thing)
    planes = source.planes(compose(overlay.matrix, grid), thing.shape)
    own, others = slopes_of(thing), np.stack([slopes_of(plane) for plane in planes])
    steepness = np.abs(own)
    weights = np.minimum(steepness, steepness.max() / 4) ** 2
    lengths = (steepness + 1e-3) * np.sqrt((np.abs(others) ** 2).sum(axis=0) + _NOISE)
    along = (others * own.conj()).real * (weights / lengths)
    nearby = uniform_filter(np.concatenate([weights[None], along]), _NEARBY, axes=(1, 2))
    likeness = np.sqrt(np.square(nearby[1:]).sum(axis=0)) / (np.abs(nearby[0]) + 1e-3)
    return _Match(overlay, weights * np.isfinite(planes[0]) / (weights.sum() + 1), likeness)


def _nudged(match: _Match) -> list[Overlay]:
    """Turned and scaled about the part that is held, so that the far end moves by a sample."""
    overlay, held = match.overlay, match.held
    cell = [np.average(places + 0.5, weights=held) for places in np.indices(held.shape)]
    centre = np.multiply(cell, np.divide(overlay.first.shape, held.shape))
    changes = (np.array(way) * 1.3 / max(held.shape) for way in (np.eye(2), [[0, 1], [-1, 0]]))
    moves = (np.column_stack([c, -c @ centre]) * sign for c in changes for sign in (1, -1))
    return [replace(overlay, matrix=compose(overlay.matrix, np.eye(2, 3) + m)) for m in moves]


def _parts(weights: np.ndarray) -> list[np.ndarray]:
    """Masks of the thing's middle, and of the third of its edges on each side."""
    weights, distance, parts = weights + 1e-12, np.zeros(weights.shape), []
    for places in np.indices(weights.shape):
        squares = (places - np.average(places, weights=weights)) ** 2
        distance += squares / np.average(squares, weights=weights)
        before = np.bincount(places.ravel(), weights.ravel()).cumsum()[places] / weights.sum()
        parts += [before < 1 / 3, before > 2 / 3]
    return [distance < _MIDDLE, *parts]
