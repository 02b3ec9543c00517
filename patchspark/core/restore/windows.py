"""The windows that the upscaler works on, described in a way that no factor changes.

Each pixel of the small image owns a window of the large one, three small pixels wide. A window is
described by its low DCT coefficients, after being turned into a standard pose. The 16 poses are the
flips and quarter turns, with or without inverted contrast; in the DCT they only swap coefficients
and change signs. One example thus teaches all 16 of its poses at no extra cost.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy.fft import dct

from patchspark.core.restore.planes import Floats, Indices
from patchspark.jit import allocating_kernel

_SPAN = 3  # a window's side, in pixels of the small image
# Frequencies kept, in units of the small image's Nyquist limit. Higher ones are not predictable.
_FEATURE_BAND = 2.5
_KEY_BAND = 2.0
_KEY_FOCUS = 0.8  # the width of the Gaussian that weights a key, in pixels of the small image
_KEY_SOFTNESS = 0.03  # keys of fainter windows stay short, so noise is not mistaken for an edge
_BIAS = 0.05  # stands in for the window's brightness, at the size of a typical coefficient
_INVERT, _FLIP_ROWS, _FLIP_COLUMNS, _TRANSPOSE = 1, 2, 4, 8


@dataclass(frozen=True)
class Described:
    """The windows of one plane, a row each, in their standard pose."""

    features: Floats
    keys: Floats
    poses: Indices


class _Spectrum:
    """The DCT coefficients of a square window up to some frequency, and how poses move them."""

    def __init__(self, side: int, band: float) -> None:
        waves = dct(np.eye(side), norm="ortho", axis=0)
        kept = [(u, v) for u, v in np.ndindex(side, side) if np.hypot(u, v) <= band * _SPAN]
        self.basis = np.stack([np.outer(waves[u], waves[v]).ravel() for u, v in kept], axis=1)
        self._sources = np.empty((16, len(kept)), np.uint32)
        self._signs = np.empty((16, len(kept)), np.float32)
        for pose, place in np.ndindex(self._sources.shape):
            u, v = kept[place][::-1] if pose & _TRANSPOSE else kept[place]
            self._sources[pose, place] = kept.index((u, v))
            changes = (
                (pose & _INVERT) + u * bool(pose & _FLIP_ROWS) + v * bool(pose & _FLIP_COLUMNS)
            )
            self._signs[pose, place] = (-1) ** changes
        self._destinations = self._sources.argsort(axis=1).astype(np.uint32)
        self._inverse_signs = np.take_along_axis(self._signs, self._destinations, axis=1)

    def to_standard(self, coefficients: Floats, poses: Indices) -> Floats:
        return _permute(coefficients, poses, self._sources, self._signs)

    def from_standard(self, coefficients: Floats, poses: Indices) -> Floats:
        return _permute(coefficients, poses, self._destinations, self._inverse_signs)


class Windows:
    """Converts between planes and window descriptions, for one factor."""

    def __init__(self, factor: int) -> None:
        self._factor = factor
        side = _SPAN * factor
        self._spectrum = _Spectrum(side, _FEATURE_BAND)
        self._key_spectrum = _Spectrum(side, _KEY_BAND)
        self.feature_count: int = self._spectrum.basis.shape[1]
        self.key_count: int = self._key_spectrum.basis.shape[1]

        y, x = (np.indices((side, side)).reshape(2, -1) - (side - 1) / 2) / factor
        focus = np.exp(-(y**2 + x**2) / (2 * _KEY_FOCUS**2))
        focus /= np.linalg.norm(focus)
        centre_and_focus = (np.eye(side * side) - focus[:, None] ** 2) * focus
        moments = focus[:, None] * np.column_stack([y, x, y**2 + x**2])
        self._to_moments = (centre_and_focus @ moments).astype(np.float32)
        self._to_keys = (centre_and_focus @ self._key_spectrum.basis).astype(np.float32)
        self._to_features = (self._spectrum.basis / factor).astype(np.float32)

        # A sine taper on the way in and again on the way out: three overlapping squares of it sum
        # to 1.5 everywhere, so blending the windows needs no weight map.
        taper = np.sin(np.pi * (np.arange(side) + 0.5) / side)
        tapered = np.outer(taper, taper).reshape(-1, 1) * self._spectrum.basis
        self._to_targets = (tapered / factor).astype(np.float32)
        self._from_targets = (tapered.T * factor / (_SPAN / 2) ** 2).astype(np.float32)

    def describe(self, plane: Floats) -> Described:
        """Describe the window of every small pixel of an enlarged plane, in reading order."""
        pixels = self._cut(plane)
        poses = _poses(pixels @ self._to_moments)
        features = self._spectrum.to_standard(pixels @ self._to_features, poses)
        features[:, 0] = _BIAS
        keys = self._key_spectrum.to_standard(pixels @ self._to_keys, poses)
        keys[:, 0] = 0
        keys /= np.sqrt(np.einsum("ij,ij->i", keys, keys))[:, None] + _KEY_SOFTNESS
        return Described(features, keys, poses)

    def targets(self, detail: Floats, poses: Indices) -> Floats:
        """Return the coefficients that each window should predict to supply `detail`."""
        return self._spectrum.to_standard(self._cut(detail) @ self._to_targets, poses)

    def blend(self, targets: Floats, poses: Indices, shape: tuple[int, ...]) -> Floats:
        """Overlap the windows' predictions into one plane of detail: the inverse of `targets`."""
        factor, side = self._factor, _SPAN * self._factor
        pixels = self._spectrum.from_standard(targets, poses) @ self._from_targets
        windows = pixels.reshape(shape[0] // factor, shape[1] // factor, side, side)
        return _overlap(windows, factor)[factor:-factor, factor:-factor]

    def _cut(self, plane: Floats) -> Floats:
        factor, side = self._factor, _SPAN * self._factor
        padded = np.pad(plane, factor, mode="symmetric")
        return sliding_window_view(padded, (side, side))[::factor, ::factor].reshape(-1, side**2)


@cache
def windows_for(factor: int) -> Windows:
    """Return the shared `Windows` of a factor."""
    return Windows(factor)


def _poses(moments: Floats) -> Indices:
    """Choose the pose that makes the curvature positive and puts the slope in one octant."""
    down, across, curvature = moments.T
    inverted = curvature < 0
    poses: Indices = (
        _INVERT * inverted
        + _FLIP_ROWS * ((down < 0) ^ inverted)
        + _FLIP_COLUMNS * ((across < 0) ^ inverted)
        + _TRANSPOSE * (np.abs(down) < np.abs(across))
    )
    return poses


@allocating_kernel
def _permute(rows: Floats, poses: Indices, sources: NDArray[np.uint32], signs: Floats) -> Floats:
    result = np.empty_like(rows)
    for row in range(len(rows)):
        pose = poses[row]
        for place in range(rows.shape[1]):
            result[row, place] = rows[row, sources[pose, place]] * signs[pose, place]
    return result


@allocating_kernel
def _overlap(windows: Floats, step: int) -> Floats:
    rows, columns, side, _ = windows.shape
    plane = np.zeros(((rows - 1) * step + side, (columns - 1) * step + side), np.float32)
    for row in range(rows):
        for column in range(columns):
            for y in range(side):
                line = plane[row * step + y, column * step :]
                for x in range(side):
                    line[x] += windows[row, column, y, x]
    return plane
