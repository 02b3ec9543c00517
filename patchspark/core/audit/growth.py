"""Checks a candidate against the pixels, and grows it to the extent over which they agree."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from patchspark.core.audit.candidates import CERTAIN, Candidate
from patchspark.core.keypoints.agreement import Comparison, compared
from patchspark.core.keypoints.evidence import evidence
from patchspark.core.keypoints.geometry import apply, bounds, corners, pose
from patchspark.core.keypoints.overlay import FIRM, RIGID, Box, Overlay, clipped
from patchspark.core.keypoints.sampling import Octaves
from patchspark.jit import allocating_kernel, inline

_SEED_RADIUS = 9
_LEAST_AT_SEED = 3.5
"""Of the evidence around a keypoint, times its candidate's support."""
_MOST_ROUNDS = 16
_SEAM = 4
"""How many samples beyond a grown box its true edge may lie."""
_SLOPE_NOISE = 12.0
_WORTH_KEEPING = 8.0
"""If growth runs astray, an earlier box with this much evidence is still scored."""
_ALIGNING_SIDE, _GROWING_SIDE = 64, 160
"""Larger boxes are reduced to about this many samples a side, so that a check's cost is bounded."""
_UPRIGHT = 2.0
"""Within this many degrees of a quarter turn, a box is upright in both pictures."""


class Patch(NamedTuple):
    """A box over which a query, the overlay's first picture, is aligned with a source."""

    overlay: Overlay
    box: Box

    def evidence(self, most: int) -> float:
        samples = self.overlay.sample(self.box, most)
        return evidence(samples.first, samples.second) if samples else 0.0

    def comparison(self, most: int) -> Comparison | None:
        samples = self.overlay.sample(self.box, most)
        return compared(samples) if samples else None


def seeded(candidate: Candidate, query: Octaves, source: Octaves) -> Patch | None:
    """The keypoint's own surroundings, if they agree once they are aligned."""
    start = Overlay(query, source, candidate.matrix, boxes_in_second=True)
    box = widened(np.array([candidate.centre] * 2), _SEED_RADIUS * candidate.size)
    if not (overlay := start.aligned(box, 2 * _SEED_RADIUS, 3, RIGID)):
        return None
    seed = Patch(overlay, box)
    if candidate.support >= CERTAIN:
        return seed
    return (
        seed if seed.evidence(2 * _SEED_RADIUS + 1) * candidate.support > _LEAST_AT_SEED else None
    )


def grown(seed: Patch) -> Patch | None:
    """The rectangle that best holds what agrees. A piece may be cut upright in either picture."""
    if not (found := _grown(seed)):
        return None
    if abs((pose(found.overlay.matrix).angle + 45) % 90 - 45) > _UPRIGHT:
        around = bounds(apply(found.overlay.frames[0], corners(found.box)))
        other = _grown(Patch(replace(found.overlay, boxes_in_second=False), around))
        if other and _best_box(other, 0)[1] > 1.02 * _best_box(found, 0)[1]:
            found = other
    overlay, box = found
    if overlay.step_in(box, _ALIGNING_SIDE) > 1.5 * overlay.step_in(box, _GROWING_SIDE):
        overlay = overlay.aligned(box, _GROWING_SIDE, 1, FIRM) or overlay
    # Slopes keep a box out of surroundings of a like shade, but stop it short of the seam.
    box, margin = np.rint(box), round(_SEAM * overlay.step_in(box, _GROWING_SIDE))
    (inner, worth), (sharp, sharp_worth) = (
        _best_box(Patch(overlay, box), margin, noise) for noise in (_SLOPE_NOISE, np.inf)
    )
    return Patch(overlay, bounds(np.concatenate([inner, sharp])) if worth and sharp_worth else box)


def spread(patch: Patch, *, whatever_differs: bool) -> Overlay | None:
    """The overlay, aligned over all that both pictures cover. None if much there disagrees."""
    box = bounds(apply(patch.overlay.frames[0], corners(patch.box)))
    overlay: Overlay | None = replace(patch.overlay, boxes_in_second=False)
    while overlay and not np.array_equal(clipped(box, overlay.overlap), overlay.overlap):
        box = widened(box, (box[1] - box[0]).max() / 2)
        seen = None if whatever_differs else Patch(overlay, box).comparison(64)
        if seen and seen.disagree.sum() > seen.agree.sum():
            return None
        overlay = overlay.aligned(box, _ALIGNING_SIDE, 2, FIRM)
    return overlay


def widened(box: Box, margin: float) -> Box:
    return np.array([box[0] - margin, box[1] + margin])


def _grown(patch: Patch) -> Patch | None:
    """Widen the box and align on it, in turn, until it stays put."""
    best, most = None, 0.0
    for rounds in range(_MOST_ROUNDS):
        overlay, before = patch
        box, _ = _best_box(patch, (before[1] - before[0]).max() / 2)
        small = (box[1] - box[0]).max() < 40 * overlay.step_in(box, _ALIGNING_SIDE)
        moved = overlay.aligned(box, _ALIGNING_SIDE, 1, RIGID if small else FIRM)
        found = Patch(moved, box).evidence(_ALIGNING_SIDE) if moved else 0.0
        # A real copy gains evidence as it grows, and most candidates are not real.
        if not moved or found <= rounds:
            return best if most > _WORTH_KEEPING else None
        patch = Patch(moved, clipped(box, moved.overlap))
        if found > most:
            best, most = patch, found
        if np.abs(box - before).max() < moved.step_in(box, _GROWING_SIDE):
            break
    return patch


def _best_box(patch: Patch, margin: float, slope_noise: float = _SLOPE_NOISE) -> tuple[Box, float]:
    """The box within `margin` that best holds what agrees, and its worth in the query's pixels."""
    overlay, box = patch
    if not (samples := overlay.sample(widened(box, margin), _GROWING_SIDE)):
        return box, 0.0
    samples = samples.smoothed() if slope_noise < np.inf else samples
    steps = samples.steps
    left, right = np.rint((box[:, 1] - samples.box[0, 1]) / steps[1]).astype(int).tolist()
    *ends, worth = _richest(samples.first, samples.second, slope_noise, left, right)
    area = steps[0] * steps[1] * pose(overlay.frames[0]).scale ** 2
    return samples.box[0] + steps * np.reshape(ends, (2, 2)), worth * area


@allocating_kernel
def _richest(
    query: np.ndarray, expected: np.ndarray, slope_noise: float, left: int, right: int
) -> tuple[int, int, int, int, float]:
    """A rectangle with a high sum of agreement, from the best rows and the best columns in turn."""
    height, width = query.shape
    values, sums = np.empty((height, width), np.float32), np.empty(max(height, width))
    for row in range(height):
        for col in range(width):
            values[row, col] = _agreement(query, expected, slope_noise, row, col)
    for _ in range(2):
        sums[:] = 0
        for row in range(height):
            for col in range(max(left, 0), min(right, width)):
                sums[row] += values[row, col]
        top, bottom, _ = _richest_span(sums[:height])
        sums[:] = 0
        for row in range(top, bottom):
            for col in range(width):
                sums[col] += values[row, col]
        left, right, worth = _richest_span(sums[:width])
    return top, left, bottom, right, worth


@inline
def _richest_span(values: np.ndarray) -> tuple[int, int, float]:
    best, total, start = (0, 0, 0.0), 0.0, 0
    for i in range(len(values)):
        if total <= 0:
            total, start = 0.0, i
        total += values[i]
        if total > best[2]:
            best = start, i + 1, total
    return best


@inline
def _agreement(
    query: np.ndarray, expected: np.ndarray, slope_noise: float, row: int, col: int
) -> float:
    """From 1 where the query's luma and slopes are as expected, to -1 where either is far off."""
    above, below = max(row - 1, 0), min(row + 1, query.shape[0] - 1)
    before, after = max(col - 1, 0), min(col + 1, query.shape[1] - 1)
    down = expected[below, col] - expected[above, col]
    across = expected[row, after] - expected[row, before]
    turned = (query[below, col] - query[above, col] - down) ** 2 / 4
    turned += (query[row, after] - query[row, before] - across) ** 2 / 4
    steepness, missed = (down**2 + across**2) / 4, (query[row, col] - expected[row, col]) ** 2
    worst = max(missed / (36 + 0.12 * steepness), turned / (slope_noise + 0.7 * steepness))
    return (1 - worst) / (1 + worst) if missed + turned >= 0 else 0.0  # NaN fails this.
