"""Refining a denoised image with groups of its own similar patches.

This is the second step of Lebrun, Buades and Morel's non-local Bayes (SIAM J. Imaging Sci. 2013):
a group's patches in the current estimate give a Gaussian, which Wiener-filters the noisy ones.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np

from patchspark.core.restore.planes import Floats, Indices
from patchspark.imaging.canvas import Canvas, all_patches
from patchspark.imaging.layout import covering, grid
from patchspark.jit import allocating_kernel

_BLOCK = 4  # this many reference patches squared share one window of candidates
_REACH = 14  # how far that window extends past them, in pixels
_NOISY_SHARE = 0.2  # of a group's mean; the rest comes from the estimate
_CONDITION_LIMIT = 1e5  # what the solver can bear in single precision


@dataclass(frozen=True)
class Grouping:
    """One round: patch side, step between references, group size, and a factor on the variance."""

    side: int
    step: int
    size: int
    strength: float


def refine(noisy: Floats, estimate: Floats, noise: float, grouping: Grouping) -> Floats:
    """Return a better estimate of a (height, width, channels) image than `estimate`."""
    side = grouping.side
    noisy_patches, guide_patches = all_patches(noisy, side), all_patches(estimate, side)
    canvas = Canvas(noisy.shape, side)
    for rows, columns in product(*(_blocks(length, grouping) for length in noisy.shape[:2])):
        members = _similar(guide_patches, rows, columns, grouping.size)
        shape = (*members[0].shape, -1)
        filtered = _wiener(
            noisy_patches[members].reshape(shape),
            guide_patches[members].reshape(shape),
            grouping.strength * noise**2,
        )
        canvas.add(filtered, members[0].ravel(), members[1].ravel())
    return canvas.image()


def _blocks(length: int, grouping: Grouping) -> list[Indices]:
    offsets = covering(length, grouping.side, grouping.step)
    return [offsets[start : start + _BLOCK] for start in range(0, len(offsets), _BLOCK)]


def _similar(
    patches: Floats, rows: Indices, columns: Indices, size: int
) -> tuple[Indices, Indices]:
    """Return rows and columns, shaped (references, size), of each reference's nearest patches."""
    top, left = max(rows[0] - _REACH, 0), max(columns[0] - _REACH, 0)
    window = patches[top : rows[-1] + _REACH + 1, left : columns[-1] + _REACH + 1]
    height, width = window.shape[:2]
    candidates = window.reshape(height * width, -1)
    references = np.ravel_multi_index(grid(rows - top, columns - left), (height, width))
    # Removing the shared brightness keeps small differences within single precision.
    candidates = candidates - candidates[references[0]]
    norms = np.einsum("ij,ij->i", candidates, candidates)
    distances = norms - 2 * candidates[references] @ candidates.T
    # Among equal patches the reference itself must win, or its pixels might get no estimate.
    distances[np.arange(len(references)), references] = -np.inf
    size = min(size, len(candidates))
    nearest = np.argpartition(distances, size - 1, axis=1)[:, :size]
    return top + nearest // width, left + nearest % width


def _wiener(noisy: Floats, guide: Floats, variance: float) -> Floats:
    """Filter groups shaped (groups, size, width), each with the covariance of its guide.

    A group has fewer patches than a patch has values, so the system is solved between patches:
    with centred guides G and patches Y, the result is Y G' (G G' + size * variance * I)^-1 G.
    """
    size = noisy.shape[1]
    average = np.full((1, size), 1 / size, np.float32)
    guide_mean = average @ guide
    mean = guide_mean + _NOISY_SHARE * (average @ noisy - guide_mean)
    centred = np.concatenate([guide - guide_mean, noisy - mean], axis=1)
    guide = centred[:, :size]
    systems = guide @ centred.transpose(0, 2, 1)
    _solve(systems, size * variance)
    filtered: Floats = mean + systems[:, :, size:].transpose(0, 2, 1) @ guide
    return filtered


@allocating_kernel
def _solve(systems: Floats, ridge: float) -> None:
    """Turn the right half of each [A | B] into (A + ridge I)^-1 B, for positive semi-definite A.

    At this size Gauss-Jordan elimination beats LAPACK, and such matrices need no pivoting.
    """
    groups, size, width = systems.shape
    scaled = np.empty(width, np.float32)
    for group in range(groups):
        system = systems[group]
        lift = max(ridge, np.trace(system) / _CONDITION_LIMIT)
        for row in range(size):
            system[row, row] += lift
        for pivot in range(size):
            reciprocal = np.float32(1) / system[pivot, pivot]
            for column in range(width):
                scaled[column] = system[pivot, column] * reciprocal
            for row in range(size):
                multiple = system[row, pivot]
                for column in range(width):
                    system[row, column] -= multiple * scaled[column]
            for column in range(width):
                system[pivot, column] = scaled[column]
