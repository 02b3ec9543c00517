"""Where two aligned pictures agree, and where the texture of either is missing from the other."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import uniform_filter

from patchspark.core.keypoints.overlay import Overlay, Samples
from patchspark.core.keypoints.sampling import slopes_at
from patchspark.jit import kernel

_WINDOW = 5
_NOISE = 4.0
"""The squared slope that compression alone may cause, in 8-bit levels."""
_SAME, _UNSURE, _UNRELATED = 0.2, 0.4, 0.6
"""The squared difference of two pictures' slopes, over the sum of their squares."""


@dataclass(frozen=True)
class Comparison(Samples):
    """Samples, with two maps from 0 to 1. Both are 0 where the pictures are flat or end."""

    agree: np.ndarray
    disagree: np.ndarray

    @property
    def inside(self) -> np.ndarray:
        return np.isfinite(self.first + self.second)


def compare(overlay: Overlay, most: int) -> Comparison | None:
    """Over all that both pictures cover, in about `most` squared samples or fewer."""
    samples = overlay.sample(overlay.overlap, most)
    return compared(samples) if samples else None


def compared(samples: Samples) -> Comparison:
    smoothed = samples.smoothed()
    energies = np.empty((2, *samples.first.shape), np.float32)
    _slope_energies(smoothed.first, smoothed.second, energies)
    total, difference = uniform_filter(energies, _WINDOW, axes=(1, 2)).clip(0)
    texture = (total / (4 * _NOISE) - 0.25).clip(0, 1) * (energies[0] > 0)
    mismatch = difference / (total + _NOISE)
    agree = ((_UNSURE - mismatch) / (_UNSURE - _SAME)).clip(0, 1) * texture
    disagree = ((mismatch - _UNSURE) / (_UNRELATED - _UNSURE)).clip(0, 1) * texture
    return Comparison(samples.first, samples.second, samples.box, agree, disagree)


@kernel
def _slope_energies(first: np.ndarray, second: np.ndarray, energies: np.ndarray) -> None:
    """The sum of both pictures' squared slopes, and their squared difference."""
    for row in range(first.shape[0]):
        for col in range(first.shape[1]):
            down, across = slopes_at(first, row, col)
            other_down, other_across = slopes_at(second, row, col)
            total = down**2 + across**2 + other_down**2 + other_across**2 + 1e-6
            difference = (down - other_down) ** 2 + (across - other_across) ** 2
            energies[0, row, col] = total if total > 0 else 0  # NaN, beyond a picture, fails this.
            energies[1, row, col] = difference if total > 0 else 0
