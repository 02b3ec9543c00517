"""The windows that the upscaler works on, described in a way that no factor changes.

Each pixel of the small image owns a window of the large one, three small pixels wide. A window is
described by its low DCT coefficients, after being turned into a standard pose. The 16 poses are the
flips and quarter turns, with or without inverted contrast; in the DCT they only swap coefficients
and change signs. One example thus teaches all 16 of its poses at no extra cost.
"""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.fft import dct

from patchspark.core.restore.matrices import LANES, widened
from patchspark.core.restore.planes import Floats, Indices
from patchspark.jit import allocating_kernel, inline
from patchspark.jit.simd import add_product, load, load_up_to, splat, store, sum_lanes

_SPAN = 3  # a window's side, in pixels of the small image
# Frequencies kept, in units of the small image's Nyquist limit. Higher ones are not predictable.
_FEATURE_BAND = 2.5
_KEY_BAND = 2.0
_KEY_FOCUS = 0.8  # the width of the Gaussian that weights a key, in pixels of the small image
_KEY_SOFTNESS = 0.03  # keys of fainter windows stay short, so noise is not mistaken for an edge
_BIAS = 0.05  # stands in for the window's brightness, at the size of a typical coefficient
_INVERT, _FLIP_ROWS, _FLIP_COLUMNS, _TRANSPOSE = 1, 2, 4, 8
_WIDE = 64  # more than there are features
# The softness and the bias for a JPEG, in its steps, and the weight of log contrast in its keys.
_JPEG_SOFTNESS, _JPEG_BIAS, _JPEG_CONTRAST = 0.7, 0.5, 0.25


@dataclass(frozen=True)
class Described:
    """The windows of one plane, a row each, in their standard pose."""

    features: Floats
    keys: Floats
    poses: NDArray[np.uint8]


class _Poses(NamedTuple):
    """For each pose, where each standard coefficient comes from, and its sign."""

    sources: NDArray[np.uint32]
    signs: Floats


def _spectrum(side: int, band: float) -> tuple[np.ndarray, _Poses]:
    """The DCT basis of a square window up to some frequency, and how poses move it."""
    waves = dct(np.eye(side), norm="ortho", axis=0)
    kept = [(u, v) for u, v in np.ndindex(side, side) if np.hypot(u, v) <= band * _SPAN]
    poses = _Poses(np.empty((16, len(kept)), np.uint32), np.empty((16, len(kept)), np.float32))
    for pose, place in np.ndindex(16, len(kept)):
        u, v = kept[place][::-1] if pose & _TRANSPOSE else kept[place]
        poses.sources[pose, place] = kept.index((u, v))
        changes = (pose & _INVERT) + u * bool(pose & _FLIP_ROWS) + v * bool(pose & _FLIP_COLUMNS)
        poses.signs[pose, place] = (-1) ** changes
    return np.stack([np.outer(waves[u], waves[v]).ravel() for u, v in kept], axis=1), poses


def as_rows(weights: Floats) -> Floats:
    """Regressions as `Windows.predict` takes them: a row for each anchor and feature."""
    return widened(weights.reshape(-1, weights.shape[2]), LANES, spare_rows=1)


class Windows:
    """Converts between planes and window descriptions, for one factor."""

    def __init__(self, factor: int) -> None:
        self._factor = factor
        side = _SPAN * factor
        basis, self._poses = _spectrum(side, _FEATURE_BAND)
        key_basis, self._key_poses = _spectrum(side, _KEY_BAND)
        self.feature_count: int = basis.shape[1]
        self.key_count: int = key_basis.shape[1]

        y, x = (np.indices((side, side)).reshape(2, -1) - (side - 1) / 2) / factor
        focus = np.exp(-(y**2 + x**2) / (2 * _KEY_FOCUS**2))
        focus /= np.linalg.norm(focus)
        centre_and_focus = (np.eye(side * side) - focus[:, None] ** 2) * focus
        moments = focus[:, None] * np.column_stack([y, x, y**2 + x**2])
        focused = centre_and_focus @ np.hstack([key_basis, moments])
        self._to_description = widened(np.hstack([basis / factor, focused]), _WIDE * 3 // 2)

        # A sine taper on the way in and again on the way out: three overlapping squares of it sum
        # to 1.5 everywhere, so blending the windows needs no weight map.
        taper = np.sin(np.pi * (np.arange(side) + 0.5) / side)
        tapered = np.outer(taper, taper).reshape(-1, 1) * basis
        self._to_targets = widened(tapered / factor, _WIDE * 3 // 2)
        self._from_targets = widened(tapered.T * factor / (_SPAN / 2) ** 2, _WIDE)

    def describe(self, plane: Floats, step: float = 0.0) -> Described:
        """Describe the window of every small pixel of an enlarged plane, in reading order.

        For a JPEG, `step` is its typical quantisation step. Contrast is then measured in that
        unit, so that one set of anchors serves every quality.
        """
        scales = (_KEY_SOFTNESS, _BIAS, 0.0)
        if step:
            scales = (_JPEG_SOFTNESS * step, _JPEG_BIAS * step, _JPEG_CONTRAST)
        posing = (self._poses, self._key_poses)
        return Described(
            *_describe(self._padded(plane), self._factor, self._to_description, *posing, *scales)
        )

    def targets(self, detail: Floats, poses: NDArray[np.uint8]) -> Floats:
        """Return the coefficients that each window should predict to supply `detail`."""
        return _targets(self._padded(detail), self._factor, self._to_targets, self._poses, poses)

    def predict(
        self, described: Described, labels: Indices, weights: Floats, shape: tuple[int, ...]
    ) -> Floats:
        """Apply each window's regression, and overlap the results into one plane of detail."""
        factor = self._factor
        plane = np.zeros((shape[0] + 2 * factor, shape[1] + 2 * factor), np.float32)
        # By anchor, so that its weights stay in the cache. 16-bit keys get a radix sort.
        order = np.argsort(labels.astype(np.uint16), kind="stable")
        windows = (described.features, described.poses, labels, order)
        _predict(*windows, weights, self._poses, self._from_targets, factor, plane)
        return plane[factor:-factor, factor:-factor]

    def _padded(self, plane: Floats) -> Floats:
        return np.ascontiguousarray(np.pad(plane, self._factor, mode="symmetric"), np.float32)


@cache
def windows_for(factor: int) -> Windows:
    """Return the shared `Windows` of a factor."""
    return Windows(factor)


@inline
def _project(padded: Floats, factor: int, window: int, matrix: Floats, result: Floats) -> None:
    """Multiply one window's pixels by a matrix of 96 columns."""
    row, column = divmod(window, padded.shape[1] // factor - 2)
    head, tail = splat(np.float32(0), _WIDE), splat(np.float32(0), 32)
    at = 0
    for y in range(_SPAN * factor):
        for x in range(_SPAN * factor):
            pixel = padded[np.uintp(row * factor + y), np.uintp(column * factor + x)]
            head = add_product(head, load(matrix, at, _WIDE), pixel)
            tail = add_product(tail, load(matrix, at + _WIDE, 32), pixel)
            at += matrix.shape[1]
    store(result, 0, head)
    store(result, _WIDE, tail)


@inline
def _pose_of(down: float, across: float, curvature: float) -> int:
    """Choose the pose that makes the curvature positive and puts the slope in one octant."""
    inverted = curvature < 0
    return (
        _INVERT * inverted
        + _FLIP_ROWS * ((down < 0) ^ inverted)
        + _FLIP_COLUMNS * ((across < 0) ^ inverted)
        + _TRANSPOSE * (abs(down) < abs(across))
    )


@allocating_kernel
def _describe(
    padded: Floats,
    factor: int,
    matrix: Floats,
    posing: _Poses,
    key_posing: _Poses,
    softness: float,
    bias: float,
    contrast_weight: float,
) -> tuple[Floats, Floats, NDArray[np.uint8]]:
    count = (padded.shape[0] // factor - 2) * (padded.shape[1] // factor - 2)
    (sources, signs), (key_sources, key_signs) = posing, key_posing
    width, key_width = sources.shape[1], key_sources.shape[1]
    features, keys = np.empty((count, width), np.float32), np.empty((count, key_width), np.float32)
    poses, values = np.empty(count, np.uint8), np.empty(matrix.shape[1], np.float32)
    key, moments = values[width:], values[width + key_width :]
    for window in range(count):
        _project(padded, factor, window, matrix, values)
        poses[window] = pose = _pose_of(moments[0], moments[1], moments[2])
        features[window, 0] = bias
        for place in range(1, width):
            features[window, place] = values[sources[pose, place]] * signs[pose, place]
        energy = splat(np.float32(0), LANES)
        for place in range(1, key_width, LANES):
            lanes = load_up_to(key, place, key_width - place)
            energy = add_product(energy, lanes, lanes)
        scale = np.float32(1 / (np.sqrt(sum_lanes(energy)) + softness))
        keys[window, 0] = contrast_weight and min(-contrast_weight * np.log(softness * scale), 1)
        for place in range(1, key_width):
            keys[window, place] = key[key_sources[pose, place]] * key_signs[pose, place] * scale
    return features, keys, poses


@allocating_kernel
def _targets(
    padded: Floats, factor: int, matrix: Floats, posing: _Poses, poses: NDArray[np.uint8]
) -> Floats:
    sources, signs = posing
    targets = np.empty((len(poses), sources.shape[1]), np.float32)
    values = np.empty(matrix.shape[1], np.float32)
    for window, pose in enumerate(poses):
        _project(padded, factor, window, matrix, values)
        for place in range(sources.shape[1]):
            targets[window, place] = values[sources[pose, place]] * signs[pose, place]
    return targets


@allocating_kernel
def _predict(
    features: Floats,
    poses: NDArray[np.uint8],
    labels: Indices,
    order: Indices,
    weights: Floats,
    posing: _Poses,
    to_pixels: Floats,
    factor: int,
    plane: Floats,
) -> None:
    (sources, signs), width, side = posing, features.shape[1], _SPAN * factor
    target, pixels = np.empty(_WIDE, np.float32), np.empty(to_pixels.shape[1], np.float32)
    for window in order:
        total, matrix, pose = splat(np.float32(0), _WIDE), labels[window] * width, poses[window]
        for place in range(width):
            line = load(weights, (matrix + place) * weights.shape[1], _WIDE)
            total = add_product(total, line, features[window, place])
        store(target, 0, total)
        for start in range(0, len(pixels), _WIDE):
            total = splat(np.float32(0), _WIDE)
            for place in range(width):
                line = load(to_pixels, sources[pose, place] * len(pixels) + start, _WIDE)
                total = add_product(total, line, target[place] * signs[pose, place])
            store(pixels, start, total)
        row, column = divmod(window, plane.shape[1] // factor - 2)
        for y in range(side):
            for x in range(side):
                down, across = np.uintp(row * factor + y), np.uintp(column * factor + x)
                plane[down, across] += pixels[np.uintp(y * side + x)]
