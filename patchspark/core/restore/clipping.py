"""What clipping to [0, 1] does to Gaussian noise, and how to undo it on average."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import erfcx, ndtr

from patchspark.core.restore.planes import Floats

_LEVELS = np.linspace(0, 1, 1024)


def is_clipped(samples: np.ndarray) -> bool:
    """Whether the values stop at black and white, as those of every ordinary file do."""
    return samples.dtype.kind != "f" or bool(samples.min() >= 0 and samples.max() <= 1)


def surviving_variance(mean: Floats, noise: float) -> NDArray[np.float64]:
    """Return the share of the noise's variance that is left where the samples average `mean`."""
    means, variances = _clipped_moments(noise)
    return np.interp(mean, means, variances) / noise**2


def unclip_mean(mean: Floats, noise: float) -> Floats:
    """Return the true values whose clipped noisy copies would average `mean`."""
    return np.interp(mean, _clipped_moments(noise)[0], _LEVELS).astype(np.float32)


def unclip_samples(noisy: Floats, estimate: Floats, noise: float) -> Floats:
    """Replace each clipped sample by its expected value, given an estimate of the clean image."""
    restored = noisy.copy()
    for limit, outward in ((0, -1), (1, 1)):
        clipped = noisy == limit
        gap = outward * (limit - estimate[clipped]) / noise
        tail_mean = np.sqrt(2 / np.pi) / erfcx(gap / np.sqrt(2))
        restored[clipped] = estimate[clipped] + outward * noise * tail_mean
    return restored


def _clipped_moments(noise: float) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the mean and the variance of `clip(level + noise * normal, 0, 1)` at each level."""
    lower, upper = -_LEVELS / noise, (1 - _LEVELS) / noise
    below, above = ndtr(lower), ndtr(-upper)
    at_lower, at_upper = (np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi) for z in (lower, upper))
    shift = lower * below + upper * above + at_lower - at_upper
    square = (
        (lower**2 - 1) * below + (upper**2 - 1) * above + 1 + lower * at_lower - upper * at_upper
    )
    return _LEVELS + noise * shift, noise**2 * (square - shift**2)
