"""Checks a candidate against the source's pixels, and grows it to the region's real extent."""

from dataclasses import dataclass

import numpy as np

from patchspark.core.audit.candidates import Candidate
from patchspark.core.audit.evidence import evidence, needed_evidence
from patchspark.core.audit.overlay import Box, Overlay, Samples, slopes_at
from patchspark.core.audit.photo import Photo
from patchspark.core.audit.spots import SIDE
from patchspark.jit import inline, kernel

_MOST_ROUNDS = 16
_SEAM = 4
"""How many samples beyond a grown box its true edge may lie."""
_SLOPE_NOISE = 12.0
_WORTH_KEEPING = 8.0
"""If growth runs astray, an earlier box with this much evidence is still scored."""
_ALIGNING_SIDE, _GROWING_SIDE, _SCORING_SIDE = 96, 192, 256
"""Larger boxes are reduced to about this many samples a side, so that a check's cost is bounded."""


@dataclass(frozen=True)
class Region:
    """A box of a query that shows a box of a source."""

    query: int
    source: int
    box: Box
    source_box: Box
    scale: float
    """Query pixels to one source pixel."""
    flipped: bool
    score: float
    """From 0 to 1."""
    identical: bool = False
    """Whether the two images have the same bytes."""

    def explains(self, candidate: Candidate) -> bool:
        return bool(((self.box[0] <= candidate.centre) & (candidate.centre <= self.box[1])).all())

    def overlap(self, other: "Region") -> float:
        """The share of the smaller box that lies in the other."""
        sides = np.minimum(self.box[1], other.box[1]) - np.maximum(self.box[0], other.box[0])
        smaller = min(np.prod(region.box[1] - region.box[0]) for region in (self, other))
        return float(sides.clip(0).prod() / smaller)


def grown_region(candidate: Candidate, query: Photo, source: Photo) -> Region | None:
    slope = np.array([1, -1 if candidate.flipped else 1]) / candidate.scale
    offset = candidate.source_centre - slope * candidate.centre
    start = Overlay(query.luma, source.luma, offset, slope)
    box = _widened(np.array([candidate.centre] * 2), (SIDE / 2 + 1) * candidate.spacing)
    settled = _settled(start, box, SIDE + 2, steps=2)
    if not settled or not (grown := _grown(settled, box)):
        return None
    overlay, box = grown
    # Slopes keep a box out of surroundings of a like shade, but stop it short of the seam.
    sharp = _best_box(overlay, box, _SEAM * overlay.step_in(box, _GROWING_SIDE), by_slopes=False)
    box = np.array([np.minimum(box[0], sharp[0]), np.maximum(box[1], sharp[1])])
    source_box, found = overlay.in_source(box), _evidence_in(overlay, box, _SCORING_SIDE)
    if found <= 0:
        return None
    source_chroma = source.chroma(source_box)[:, :: -1 if candidate.flipped else 1]
    return Region(
        candidate.query,
        candidate.source,
        box,
        source_box,
        overlay.scale,
        candidate.flipped,
        found / (found + needed_evidence(query.chroma(box), source_chroma)),
    )


def _grown(overlay: Overlay, box: Box) -> tuple[Overlay, Box] | None:
    """Widen the box and align on it, in turn, until it stays put."""
    best, most = None, 0.0
    for rounds in range(_MOST_ROUNDS):
        before, box = box, _best_box(overlay, box, (box[1] - box[0]).max() / 2, by_slopes=True)
        moved = _settled(overlay, box, _ALIGNING_SIDE, steps=1)
        found = _evidence_in(moved, box, _ALIGNING_SIDE) if moved else 0.0
        # A real copy gains evidence as it grows, and most candidates are not real.
        if not moved or found <= rounds:
            return best if most > _WORTH_KEEPING else None
        overlay = moved
        if found > most:
            best, most = (overlay, overlay.shared(box)), found
        if np.abs(box - before).max() < max(overlay.scale, 1):
            break
    return overlay, overlay.shared(box)


def _widened(box: Box, margin: np.ndarray | float) -> Box:
    return np.array([box[0] - margin, box[1] + margin])


def _settled(overlay: Overlay, box: Box, most: int, steps: int) -> Overlay | None:
    for _ in range(steps):
        samples = overlay.sample(box, most)
        if not samples or not (moved := overlay.aligned(samples.smoothed())):
            return None
        overlay = moved
    return overlay


def _evidence_in(overlay: Overlay, box: Box, most: int) -> float:
    samples = overlay.sample(box, most)
    return evidence(samples.query, overlay.toned(samples.source)) if samples else 0.0


def _best_box(overlay: Overlay, box: Box, margin: float, *, by_slopes: bool) -> Box:
    """The box, within `margin` of `box`, that best holds the pixels that agree."""
    samples = overlay.sample(_widened(box, margin), _GROWING_SIDE)
    if not samples:
        return box
    samples = samples.smoothed() if by_slopes else samples
    agreement = np.empty(samples.query.shape, np.float32)
    _agreement(samples.query, overlay.toned(samples.source), by_slopes, agreement)
    return samples.box[0] + samples.steps * _richest(agreement, _in_samples(box, samples))


def _in_samples(box: Box, samples: Samples) -> np.ndarray:
    ends = np.rint((box - samples.box[0]) / samples.steps).astype(int)
    return ends.clip(0, samples.query.shape)


def _richest(values: np.ndarray, start: np.ndarray) -> np.ndarray:
    """A rectangle with a high sum, from the best span of rows and of columns in turn."""
    left, right = start[:, 1]
    for _ in range(2):
        top, bottom = _richest_span(values[:, left:right].sum(axis=1))
        left, right = _richest_span(values[top:bottom].sum(axis=0))
    return np.array([[top, left], [bottom, right]])


@kernel
def _richest_span(values: np.ndarray) -> tuple[int, int]:
    best, span, total, start = 0.0, (0, 0), 0.0, 0
    for i in range(len(values)):
        if total < 0:
            total, start = 0.0, i
        total += values[i]
        if total > best:
            best, span = total, (start, i + 1)
    return span


@kernel
def _agreement(
    query: np.ndarray, expected: np.ndarray, by_slopes: bool, agreement: np.ndarray
) -> None:
    """From 1 where the query's luma and slopes are as expected, to -1 where either is far off."""
    for row in range(query.shape[0]):
        for col in range(query.shape[1]):
            down, across = slopes_at(expected, row, col)
            own_down, own_across = slopes_at(query, row, col)
            steepness = down**2 + across**2
            level = _closeness((query[row, col] - expected[row, col]) ** 2, 36 + 0.12 * steepness)
            turned = (own_down - down) ** 2 + (own_across - across) ** 2
            slope = _closeness(turned, _SLOPE_NOISE + 0.7 * steepness) if by_slopes else 1.0
            agreement[row, col] = min(level, slope)


@inline
def _closeness(missed: float, allowed: float) -> float:
    return (allowed - missed) / (allowed + missed)
