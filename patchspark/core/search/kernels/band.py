"""The high band: an image less its Gaussian blur.

It is summed from differences between samples, so a flat area gives exactly zero, and without
fused multiplies, so a pixel's value depends on neither its tile nor the machine.
"""

from functools import lru_cache
from typing import Any

import numpy as np

from patchspark.jit import inline, kernel
from patchspark.jit.simd import load, splat, store, to_float32
from patchspark.jit.system import aligned, prefetch

_LANES = 64


def band_radius(sigma: float) -> int:
    """How far the blur reaches, as SciPy truncates it at four sigmas."""
    return int(4 * sigma + 0.5)


@lru_cache(8)
def band_weights(sigma: float) -> np.ndarray:
    """The blur's weights, from the centre outward."""
    weights = np.exp(-0.5 * (np.arange(band_radius(sigma) + 1) / sigma) ** 2)
    return (weights / (2 * weights.sum() - 1)).astype(np.float32)


def high_band(
    samples: np.ndarray, sigma: float, rows: range | None = None, cols: range | None = None
) -> np.ndarray:
    """A rectangle of the band of `samples`, (height, width, channels), mirrored at their edges.

    By default, all but a border of `band_radius(sigma)`.
    """
    radius, (height, width, channels) = band_radius(sigma), samples.shape
    rows = range(radius, height - radius) if rows is None else rows
    cols = range(radius, width - radius) if cols is None else cols
    band = np.empty((len(rows), len(cols), channels), np.float32)
    # One read-only type, so that the kernel is compiled once for each kind of sample.
    lines = np.ascontiguousarray(samples).reshape(height, -1)
    lines.flags.writeable = False
    _filter(
        lines,
        _mirrored(rows, radius, height, 1),
        _mirrored(cols, radius, width, channels),
        np.float32(1 if samples.dtype.kind == "f" else np.iinfo(samples.dtype).max),
        band_weights(sigma),
        channels,
        np.zeros((2, _LANES + 2 * radius * channels), np.float32),
        aligned((2, len(rows) + 2 * radius, _LANES), np.float32),
        band.reshape(len(band), -1),
    )
    return band


@lru_cache(64)
def _mirrored(wanted: range, radius: int, size: int, channels: int) -> np.ndarray:
    """Along one axis, the index of each sample of `wanted` and of its border."""
    cycle = np.arange(wanted.start - radius, wanted.stop + radius) % (2 * size)
    pixels = np.minimum(cycle, 2 * size - 1 - cycle)
    return (pixels[:, None] * channels + np.arange(channels)).astype(np.uint32).ravel()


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


@inline
def _read(source: np.ndarray, cols: np.ndarray, line: np.ndarray) -> None:
    """Copy the samples at `cols`: as vectors, unless some are mirrored."""
    count, first = len(cols), int(cols[0])
    if count >= 16 and int(cols[-1]) - first == count - 1:
        for i in range(0, count - 16, 16):
            store(line, i, to_float32(load(source, first + i, 16)))
        store(line, count - 16, to_float32(load(source, first + count - 16, 16)))
    else:
        for i in range(count):
            line[i] = source[cols[i]]


@kernel
def _filter(
    samples: np.ndarray,
    rows: np.ndarray,
    cols: np.ndarray,
    full_scale: np.float32,
    weights: np.ndarray,
    channels: int,
    lines: np.ndarray,
    strips: np.ndarray,
    band: np.ndarray,
) -> None:
    """Works down strips of 64 samples, which stay in the cache."""
    radius = len(weights) - 1
    reach = radius * channels
    blurred, removed = strips[0], strips[1]
    for left in range(0, band.shape[1], _LANES):
        count = min(_LANES, band.shape[1] - left)
        wanted = cols[left : left + count + 2 * reach]
        # A line is read a step before it is used, as a load that spans two fresh stores stalls.
        for row in range(-1, len(rows)):
            if row + 1 < len(rows):
                _read(samples[rows[row + 1]], wanted, lines[(row + 1) % 2])
            if row >= 0:
                across = _deviation(lines[row % 2], reach, channels, weights)
                store(removed, row * _LANES, across)
                store(blurred, row * _LANES, load(lines[row % 2], reach, _LANES) - across)
        for row in range(len(band)):
            for i in range(0, _LANES, 16):
                prefetch(band, (row + 4) * band.shape[1] + left + i)
            centre = (row + radius) * _LANES
            total = load(removed, centre, _LANES) + _deviation(blurred, centre, _LANES, weights)
            if count == _LANES:
                store(band, row * band.shape[1] + left, total / full_scale)
            else:
                store(lines, 0, total / full_scale)
                for i in range(count):
                    band[row, left + i] = lines[0, i]
