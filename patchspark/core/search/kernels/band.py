"""The high band: an image less its Gaussian blur.

It is summed from differences between samples, so a flat area gives exactly zero, and without
fused multiplies, so a pixel's value depends on neither its tile nor the machine.
"""

from typing import Any

import numpy as np

from patchspark.jit import inline, kernel
from patchspark.jit.simd import load, splat, store
from patchspark.jit.system import aligned

_LANES = 64


def band_radius(sigma: float) -> int:
    """How far the blur reaches, as SciPy truncates it at four sigmas."""
    return int(4 * sigma + 0.5)


def high_band(padded: np.ndarray, sigma: float) -> np.ndarray:
    """The band of `padded`, (height, width, channels), less a border of `band_radius(sigma)`."""
    radius = band_radius(sigma)
    weights = np.exp(-0.5 * (np.arange(radius + 1) / sigma) ** 2)
    weights = (weights / (2 * weights.sum() - 1)).astype(np.float32)
    height, width, channels = padded.shape
    band = np.empty((height - 2 * radius, width - 2 * radius, channels), np.float32)
    full_scale = np.float32(1 if padded.dtype.kind == "f" else np.iinfo(padded.dtype).max)
    _filter(
        np.ascontiguousarray(padded).reshape(height, -1),
        full_scale,
        weights,
        channels,
        np.zeros(_LANES + 2 * radius * channels, np.float32),
        aligned((2, height, _LANES), np.float32),
        band.reshape(len(band), -1),
    )
    return band


@inline
def _deviation(samples: np.ndarray, centre: int, step: int, weights: np.ndarray) -> Any:
    """The samples at `centre` less their blur along one axis."""
    twice = load(samples, centre, _LANES) * np.float32(2)
    total = splat(np.float32(0), _LANES)
    for tap in range(1, len(weights)):
        sides = load(samples, centre - tap * step, _LANES)
        sides += load(samples, centre + tap * step, _LANES)
        total += (twice - sides) * weights[tap]
    return total


@kernel
def _filter(
    padded: np.ndarray,
    full_scale: np.float32,
    weights: np.ndarray,
    channels: int,
    line: np.ndarray,
    strips: np.ndarray,
    band: np.ndarray,
) -> None:
    """Works down strips of 64 samples, which stay in the first-level cache."""
    radius = len(weights) - 1
    reach = radius * channels
    blurred, removed = strips[0], strips[1]
    for left in range(0, band.shape[1], _LANES):
        count = min(_LANES, band.shape[1] - left)
        for row in range(len(padded)):
            source = padded[row, left : left + count + 2 * reach]
            for i in range(len(source)):
                line[i] = source[i]
            across = _deviation(line, reach, channels, weights)
            store(removed, row * _LANES, across)
            store(blurred, row * _LANES, load(line, reach, _LANES) - across)
        for row in range(len(band)):
            centre = (row + radius) * _LANES
            total = load(removed, centre, _LANES) + _deviation(blurred, centre, _LANES, weights)
            store(line, 0, total / full_scale)
            target = band[row, left : left + count]
            for i in range(count):
                target[i] = line[i]
