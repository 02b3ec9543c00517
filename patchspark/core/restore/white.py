"""Estimating the strength of white Gaussian noise from the noisy image alone.

After Ponomarenko et al. (2007): find the blocks with the least low-frequency energy, and read the
noise from their high frequencies, which white noise makes independent of that choice.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import dctn

from patchspark.core.restore.clipping import is_clipped, surviving_variance
from patchspark.core.restore.planes import Floats
from patchspark.imaging.decode import LUMA_WEIGHTS, to_float
from patchspark.imaging.layout import grid

_SIDE = 8
_BLOCKS = 20_000
_QUIET_SHARE = 0.05
_FEWEST_QUIET_BLOCKS = 32
_FREQUENCY = np.add.outer(np.arange(_SIDE), np.arange(_SIDE)).ravel()
_LOW, _HIGH = (_FREQUENCY > 0) & (_FREQUENCY < 6), _FREQUENCY >= 6
_TEXTURE_LEAK = 0.3  # how much of a texture's low-frequency power shows among the high ones
_LEAST_SURVIVING = 0.2
_LEAST_VARYING = 0.5
_ROUNDS = 4


class Grain(NamedTuple):
    level: float
    """The standard deviation per channel, for pixels in [0, 1]."""
    flatness: float
    """The quietest blocks' power at high frequencies over that at low ones. Texture's is small."""


def measure_grain(samples: np.ndarray, visible: np.ndarray | None = None) -> Grain:
    """Measure (height, width, 1 or 3) samples as if their noise were white.

    Only luma is measured, because JPEG discards most of the noise in colour. The level is 0 for
    clean graphics, and if there is no block of 8x8 `visible` pixels.
    """
    blocks = _varying_blocks(samples, visible)
    if not len(blocks):
        return Grain(0.0, 0.0)
    weights = LUMA_WEIGHTS if blocks.shape[1] == 3 else np.ones(1, np.float32)
    weights = weights / np.linalg.norm(weights)
    spectra = dctn(np.einsum("nchw,c->nhw", blocks, weights), axes=(1, 2), norm="ortho")
    power = np.square(spectra).reshape(len(blocks), -1)
    low, high = power[:, _LOW].mean(axis=1), power[:, _HIGH].mean(axis=1)
    grain = _quiet_grain(low, high)
    means = blocks.mean(axis=(2, 3))
    for _ in range(_ROUNDS if is_clipped(samples) else 0):
        if grain.level:
            surviving = (surviving_variance(means, grain.level) @ weights**2).clip(_LEAST_SURVIVING)
            grain = _quiet_grain(low / surviving, high / surviving)
    return grain


def _varying_blocks(samples: np.ndarray, visible: np.ndarray | None) -> Floats:
    """Sample blocks evenly, leaving out borders, blown highlights and other noise-free fills."""
    height, width, channels = samples.shape
    if min(height, width) < _SIDE:
        return np.empty((0, channels, _SIDE, _SIDE), np.float32)
    step = int(np.sqrt(height * width / _BLOCKS)) | 1  # odd, so as not to follow JPEG's grid
    places = grid(np.arange(0, height - _SIDE + 1, step), np.arange(0, width - _SIDE + 1, step))
    blocks = sliding_window_view(samples, (_SIDE, _SIDE), axis=(0, 1))[places]
    if visible is not None:
        blocks = blocks[sliding_window_view(visible, (_SIDE, _SIDE))[places].all(axis=(1, 2))]
    planes = np.ascontiguousarray(blocks.swapaxes(0, 1))
    across = (planes[..., 1:] == planes[..., :-1]).all(axis=0)
    down = (planes[:, :, 1:] == planes[:, :, :-1]).all(axis=0)
    repeats = (across.mean(axis=(1, 2)) + down.mean(axis=(1, 2))) / 2
    varying = (repeats < 0.5) & ~across.all(axis=2).any(axis=1) & ~down.all(axis=1).any(axis=1)
    # In text and drawings most detail touches a fill, and the few blocks that do not are no noise.
    if np.count_nonzero(varying) < _LEAST_VARYING * np.count_nonzero(repeats < 1):
        varying[:] = False
    return to_float(blocks[varying])


def _quiet_grain(low: np.ndarray, high: np.ndarray) -> Grain:
    quiet = np.argsort(low)[: max(_FEWEST_QUIET_BLOCKS, int(_QUIET_SHARE * len(low)))]
    low_power, high_power = np.median(low[quiet]), np.median(high[quiet])
    # Noise has no more power at low frequencies than at high ones, so any excess is texture.
    leaked = _TEXTURE_LEAK * max(low_power - high_power, 0)
    level = np.sqrt(max(high_power - leaked, 0))
    return Grain(float(level), float(high_power / (low_power + 1e-12)))
