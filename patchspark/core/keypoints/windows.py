"""Samples the disc around a blob, turned so that it is the same however the image was turned."""

from typing import Any

import numpy as np

from patchspark.core.keypoints.blobs import summit
from patchspark.jit import allocating_kernel, inline

_LINE = (np.arange(10) - 4.5) / 4.7
DISC = np.array([(a, b) for a in _LINE for b in _LINE if b > 0 and a * a + b * b < 1.1], np.float32)
"""Half the samples of a unit disc, along its axis and beside it. The rest are their mirror."""

_DIRECTIONS = 24
_TURNS = np.arange(_DIRECTIONS) * 2 * np.pi / _DIRECTIONS
_SINES, _COSINES = np.sin(_TURNS).astype(np.float32), np.cos(_TURNS).astype(np.float32)
_SMOOTHING = sum(
    weight * np.cos(harmonic * (_TURNS[:, None] - _TURNS))
    for harmonic, weight in ((1, 1.0), (2, 0.6), (3, 0.25))
).astype(np.float32)  # type: ignore[union-attr]
_RIVAL = 0.7
"""A second direction is in doubt if it is this bright beside the first."""


def sample_windows(
    smooth: np.ndarray, centres: np.ndarray, radii: np.ndarray, twins: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each window's blob, angle and samples, which have no mean and unit length.

    The axis points to where the surroundings are most like the blob. With `twins`, a blob with a
    second such direction has a second window. The samples are the sums of the disc's mirrored
    halves and then their differences, so a mirror only negates the second half.
    """
    most = len(centres) * (2 if twins else 1)
    owners, angles = np.empty(most, np.int64), np.empty(most, np.float32)
    samples = np.empty((most, 2 * len(DISC)), np.float32)
    count = _fill_windows(smooth, centres, radii, twins, owners, angles, samples)
    return owners[:count], angles[:count], samples[:count]


@allocating_kernel
def _fill_windows(
    smooth: np.ndarray,
    centres: np.ndarray,
    radii: np.ndarray,
    twins: bool,
    owners: np.ndarray,
    angles: np.ndarray,
    samples: np.ndarray,
) -> int:
    ring, profile = np.empty(_DIRECTIONS, np.float32), np.empty(_DIRECTIONS, np.float32)
    count = 0
    for blob in range(len(centres)):
        row, col, radius = centres[blob, 0], centres[blob, 1], radii[blob]
        _profile(smooth, row, col, radius, ring, profile)
        best = 0
        for turn in range(_DIRECTIONS):
            best = turn if profile[turn] > profile[best] else best
        for turn in (best, _rival(profile, best) if twins else -1):
            if turn >= 0:
                between = summit(profile[turn - 1], profile[turn], profile[turn + 1 - _DIRECTIONS])
                angle = (turn + between) * 2 * np.pi / _DIRECTIONS
                down, across = np.float32(np.sin(angle)), np.float32(np.cos(angle))
                _sample(smooth, row, col, radius * down, radius * across, samples[count])
                owners[count], angles[count] = blob, angle
                count += 1
    return count


@inline
def _profile(
    smooth: np.ndarray, row: float, col: float, radius: float, ring: np.ndarray, profile: np.ndarray
) -> None:
    """How like the blob, light or dark, the luma is in each direction from it."""
    near, far, around = np.float32(0.42) * radius, np.float32(0.8) * radius, np.float32(0)
    for turn in range(_DIRECTIONS):
        inner = _at(smooth, row + near * _SINES[turn], col + near * _COSINES[turn])
        ring[turn] = inner + _at(smooth, row + far * _SINES[turn], col + far * _COSINES[turn])
        around += inner
    sign = np.float32(1 if _at(smooth, row, col) * _DIRECTIONS > around else -1)
    profile[:] = 0
    for turn in range(_DIRECTIONS):
        for other in range(_DIRECTIONS):
            profile[other] += sign * ring[turn] * _SMOOTHING[turn, other]


@inline
def _rival(profile: np.ndarray, best: int) -> int:
    """The second highest peak, or -1 if it is no rival to the first."""
    rival, height = -1, _RIVAL * profile[best]
    for turn in range(_DIRECTIONS):
        beside = max(profile[turn - 1], profile[turn + 1 - _DIRECTIONS])
        if turn != best and profile[turn] > max(beside, height):
            rival, height = turn, profile[turn]
    return rival


@inline
def _sample(
    smooth: np.ndarray, row: float, col: float, down: float, across: float, samples: np.ndarray
) -> None:
    half, total, energy = len(DISC), np.float32(0), np.float32(1e-6)
    for i in range(half):
        on_row, on_col, beside = row + DISC[i, 0] * down, col + DISC[i, 0] * across, DISC[i, 1]
        one = _at(smooth, on_row + beside * across, on_col - beside * down)
        other = _at(smooth, on_row - beside * across, on_col + beside * down)
        samples[i], samples[half + i] = one + other, one - other
        total += one + other
    for i in range(half):
        samples[i] -= total / np.float32(half)
        energy += samples[i] ** 2 + samples[half + i] ** 2
    scale = np.float32(1) / np.sqrt(energy)
    for i in range(2 * half):
        samples[i] *= scale


@inline
def _at(image: np.ndarray, row: Any, col: Any) -> float:
    """Bilinear. A place outside takes the nearest edge."""
    row = min(max(row, np.float32(0)), np.float32(image.shape[0] - 1.01))
    col = min(max(col, np.float32(0)), np.float32(image.shape[1] - 1.01))
    top, left, one = np.uint32(row), np.uint32(col), np.uint32(1)
    down, across = row - np.float32(top), col - np.float32(left)
    upper = image[top, left] + across * (image[top, left + one] - image[top, left])
    lower = image[top + one, left]
    lower += across * (image[top + one, left + one] - lower)
    return upper + down * (lower - upper)
