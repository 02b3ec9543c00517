"""Lays one picture over another, and nudges it until their pixels agree."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from patchspark.core.keypoints.geometry import apply, bounds, compose, corners, inverse, pose
from patchspark.core.keypoints.sampling import Octaves, sample, slopes_at, smooth
from patchspark.jit import allocating_kernel, inline

Box = np.ndarray
"""[[top, left], [bottom, right]], in pixels from a picture's top-left corner."""

RIGID, FIRM, LOOSE = 1e7, 4000.0, 5.0
"""How hard alignment resists a squash or a shear."""

_UNKNOWNS = 9
"""Three of the tone, two of the shift, and four of the linear part."""
_MOST_STRETCH = 0.06
_LEAST_SIDE = 6


@dataclass(frozen=True)
class Samples:
    """The luma of two pictures on one grid, which covers `box`. It is NaN beyond a picture."""

    first: np.ndarray
    second: np.ndarray
    """In the first picture's tones."""
    box: Box

    @property
    def steps(self) -> np.ndarray:
        return (self.box[1] - self.box[0]) / self.first.shape

    def smoothed(self) -> "Samples":
        first, second = np.empty_like(self.first), np.empty_like(self.second)
        smooth(self.first, first)
        smooth(self.second, second)
        return Samples(first, second, self.box)


@dataclass(frozen=True)
class Overlay:
    """Point p of `first` shows point `matrix @ p` of `second`, whose luma went through `tone`."""

    first: Octaves
    second: Octaves
    matrix: np.ndarray
    tone: tuple[float, ...] = (np.nan, 0.0, 0.0)
    """A quadratic in the second's luma less 128. It is unknown until the first alignment."""
    boxes_in_second: bool = False
    """Whether boxes are upright in the second picture and in its pixels, or in the first's."""

    @cached_property
    def frames(self) -> tuple[np.ndarray, np.ndarray]:
        """The transforms from a box's pixels to the first picture and to the second."""
        same = np.eye(2, 3)
        return (inverse(self.matrix), same) if self.boxes_in_second else (same, self.matrix)

    @cached_property
    def overlap(self) -> Box:
        """The box around what both pictures cover."""
        own, other = (
            (self.second, self.first) if self.boxes_in_second else (self.first, self.second)
        )
        to_own = self.matrix if self.boxes_in_second else inverse(self.matrix)
        return clipped(bounds(apply(to_own, corners(other.box))), own.box)

    def step_in(self, box: Box, most: int) -> float:
        """The coarser picture's pixel, or more if the box would hold over `most` squared."""
        (top, left), (bottom, right) = box.tolist()
        coarsest = max(1 / pose(frame).scale for frame in self.frames)
        return max(coarsest, ((bottom - top) * (right - left)) ** 0.5 / most)

    def sample(self, box: Box, most: int) -> Samples | None:
        """Both pictures over a box. None if too little of it is in both."""
        box = clipped(box, self.overlap)
        if not (laid := self._grids(box, most)):
            return None
        shape, first_grid, second_grid = laid
        first, second = np.empty(shape, np.float32), np.empty(shape, np.float32)
        sample(self.first, first_grid, first)
        sample(self.second, second_grid, second)
        constant, gain, bend = self.tone
        second -= 128
        toned = constant + second * (gain + second * (bend / 128))
        return Samples(first, toned.clip(0, 255, out=toned), box)

    def aligned(self, box: Box, most: int, steps: int, stiffness: float) -> "Overlay | None":
        """After robust Gauss-Newton steps on the transform and the tone. None if they go astray."""
        if not (laid := self._grids(clipped(box, self.overlap), most)):
            return None
        shape, first_grid, second_grid = laid
        tone = np.array(self.tone)
        if not _align(
            self.first, self.second, first_grid, second_grid, shape, tone, steps, stiffness
        ):
            return None
        matrix = compose(second_grid, inverse(first_grid))
        return replace(self, matrix=matrix, tone=tuple(tone.tolist()))

    def _grids(self, box: Box, most: int) -> tuple[tuple[int, int], np.ndarray, np.ndarray] | None:
        (top, left), (bottom, right) = box.tolist()
        step = self.step_in(box, most)
        rows, cols = round((bottom - top) / step), round((right - left) / step)
        if min(rows, cols) < _LEAST_SIDE:
            return None
        grid = np.array([[(bottom - top) / rows, 0, top], [0, (right - left) / cols, left]])
        return (rows, cols), compose(self.frames[0], grid), compose(self.frames[1], grid)


def clipped(box: Box, limits: Box) -> Box:
    return np.minimum(np.maximum(box, limits[0]), limits[1])


def align(
    first: Octaves, second: Octaves, matrix: np.ndarray, sides: tuple[int, ...] = (20, 40, 64)
) -> Overlay | None:
    """Refine an affine transform over all that two pictures share, from coarse grids to fine.

    The start may be off by about one step of the first grid. None if they cannot be aligned.
    """
    overlay: Overlay | None = Overlay(first, second, matrix)
    for side in sides:
        if overlay:
            overlay = overlay.aligned(overlay.overlap, side, 4 if side == sides[0] else 2, LOOSE)
    return overlay


@allocating_kernel
def _align(
    first: Octaves,
    second: Octaves,
    first_grid: np.ndarray,
    grid: np.ndarray,
    shape: tuple[int, int],
    tone: np.ndarray,
    steps: int,
    stiffness: float,
) -> bool:
    """Improve `grid`, on which the second picture is sampled, and `tone`."""
    raw, fixed = np.empty(shape, np.float32), np.empty(shape, np.float32)
    moving, fit = np.empty(shape, np.float32), np.empty(_UNKNOWNS)
    terms = np.empty((raw.size, _UNKNOWNS + 1), np.float32)
    sample(first, first_grid, raw)
    smooth(raw, fixed)
    for _ in range(steps):
        sample(second, grid, raw)
        smooth(raw, moving)
        level = _match_tone(fixed, moving, tone)
        for i in range(_UNKNOWNS):
            fit[i] = tone[i] if i < 3 else 0.0
        for doubt in (4.0, 1.0):
            used = terms[: _weighted_terms(fixed, moving, fit, doubt, terms)]
            if len(used) < 2 * _UNKNOWNS:
                return False
            _solve(np.dot(used.T, used).astype(np.float64), stiffness, fit)
        gain = fit[1] + fit[2] * (level - 128) / 64
        if not 0.15 < gain < 6:
            return False
        tone[0], tone[1], tone[2] = fit[0], fit[1], fit[2]
        _move(grid, fit, gain, shape)
    return True


@inline
def _match_tone(fixed: np.ndarray, moving: np.ndarray, tone: np.ndarray) -> float:
    """The moving picture's mean. An unknown tone starts as the one that equals mean and spread."""
    count = mean = square = own_mean = own_square = 0.0
    for row in range(fixed.shape[0]):
        for col in range(fixed.shape[1]):
            own, value = fixed[row, col], moving[row, col]
            if own + value >= 0:
                count, mean, square = count + 1, mean + value, square + value**2
                own_mean, own_square = own_mean + own, own_square + own**2
    mean, own_mean = mean / count, own_mean / count
    if np.isnan(tone[0]):
        variances = own_square / count - own_mean**2, square / count - mean**2
        tone[1] = np.sqrt(max(variances[0], 0.0) / max(variances[1], 0.01))
        tone[0] = own_mean - tone[1] * (mean - 128)
    return mean


@inline
def _weighted_terms(
    fixed: np.ndarray, moving: np.ndarray, fit: np.ndarray, doubt: float, terms: np.ndarray
) -> int:
    """List each sample's equation, with less weight where `fit` misses it."""
    (height, width), count = fixed.shape, 0
    reach = 2 / max(height, width)
    for row in range(1, height - 1):
        y = (row + 0.5 - height / 2) * reach
        for col in range(1, width - 1):
            down, across = slopes_at(moving, row, col)
            own, steepness = fixed[row, col], down**2 + across**2
            # Clipped samples say nothing of the tone, unless they lie at an edge, as in print.
            if not ((1 < own < 254 and steepness >= 0) or (own >= 0 and steepness > 100)):
                continue
            centred, x = moving[row, col] - 128, (col + 0.5 - width / 2) * reach
            line = (1.0, centred * 1.0, centred**2 / 128, down, across)
            whole = (*line, down * y, down * x, across * y, across * x, own * 1.0)
            missed = whole[_UNKNOWNS]
            for i in range(_UNKNOWNS):
                missed -= fit[i] * whole[i]
            allowed = doubt * (25 + 0.25 * steepness)
            weight = np.sqrt(allowed / (allowed + missed**2))
            for i in range(_UNKNOWNS + 1):
                terms[count, i] = weight * whole[i]
            count += 1
    return count


@inline
def _solve(sums: np.ndarray, stiffness: float, fit: np.ndarray) -> None:
    """Solve the normal equations. What the pixels cannot decide stays put, and the tone linear."""
    for i in range(_UNKNOWNS):
        sums[i, i] += (1e-3, 1e-3, 2.0, 1.0)[min(i, 3)]
    for i, j, sign in ((5, 8, -1), (6, 7, 1)):
        sums[i, i] += stiffness
        sums[j, j] += stiffness
        sums[i, j] += sign * stiffness
        sums[j, i] += sign * stiffness
    for pivot in range(_UNKNOWNS):
        for i in range(_UNKNOWNS):
            factor = sums[i, pivot] / sums[pivot, pivot] * (i != pivot)
            for j in range(pivot, _UNKNOWNS + 1):
                sums[i, j] -= factor * sums[pivot, j]
    for i in range(_UNKNOWNS):
        fit[i] = sums[i, _UNKNOWNS] / sums[i, i]


@inline
def _move(grid: np.ndarray, fit: np.ndarray, gain: float, shape: tuple[int, int]) -> None:
    # In a small box, lines and edges leave the scale so loose that a full step overshoots.
    largest = max(abs(fit[5]), abs(fit[6]), abs(fit[7]), abs(fit[8]))
    unit = min(2 / (gain * max(shape)), _MOST_STRETCH / largest)
    a, b, c, d = fit[5] * unit, fit[6] * unit, fit[7] * unit, fit[8] * unit
    down = fit[3] / gain - (a * shape[0] + b * shape[1]) / 2
    across = fit[4] / gain - (c * shape[0] + d * shape[1]) / 2
    for axis in range(2):
        p, q = grid[axis, 0], grid[axis, 1]
        grid[axis, 0], grid[axis, 1] = p * (1 + a) + q * c, p * b + q * (1 + d)
        grid[axis, 2] += p * down + q * across
