"""Keypoints: blobs with a size, a direction, a handedness and a vector that describes them.

The vector is taken in the keypoint's own frame, so scaling, turning or mirroring the image leaves
it the same. Brightness, contrast and compression hardly move it.
"""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cache
from importlib.resources import files

import numpy as np

from patchspark.core.keypoints.blobs import blurred, find_blobs, halved
from patchspark.core.keypoints.windows import DISC, sample_windows

DIMENSIONS = 32
LENGTH = 127
"""Of a vector, whose components are int8."""
PROJECTION_FILE = "projection.npy"

_SMOOTHING = 0.125
"""The blur under a window's samples, as a share of its radius."""
_DOUBTFUL_HAND = 0.03


@dataclass(frozen=True, kw_only=True)
class Detection:
    """Which keypoints are wanted. A level is the image at one scale; an octave halves it."""

    steps: int = 1
    """Levels in each octave."""
    least: float = 0.5
    """The least firmness. A round spot that is 4 grey levels from its ground has about 1."""
    radius: float = 7.0
    """Of the window that a vector describes, in pixels of its level."""
    across_scales: bool = False
    """Keep a blob only at the scale where it is firmest: few keypoints, of exact sizes."""
    cell: float | None = None
    """Keep only the firmest in each square of this many pixels of a level."""
    most: int | None = None
    """Keep only this many blobs, the firmest and largest."""
    max_side: int | None = None
    """Skip the octaves that are larger."""
    twins: bool = False
    """Add keypoints where the direction or the handedness is in doubt."""


@dataclass(frozen=True)
class Keypoints:
    """Every array has a row for each keypoint."""

    centres: np.ndarray
    """Down and across, from the image's top-left corner, in its own pixels."""
    sizes: np.ndarray
    """Pixels of the image to one of the keypoint's level."""
    angles: np.ndarray
    """In radians. The keypoint's axis points (sin, cos) down and across."""
    flipped: np.ndarray
    """Its second axis points (cos, -sin), or the opposite way if this is set."""
    firmness: np.ndarray
    vectors: np.ndarray

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, rows: np.ndarray | slice) -> "Keypoints":
        return Keypoints(*(getattr(self, field.name)[rows] for field in fields(self)))

    @classmethod
    def joined(cls, parts: Sequence["Keypoints"]) -> "Keypoints":
        parts = [_NONE, *parts]
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))


_NO_FLOATS = np.empty(0, np.float32)
_NONE = Keypoints(
    np.empty((0, 2), np.float32),
    _NO_FLOATS,
    _NO_FLOATS,
    np.empty(0, bool),
    _NO_FLOATS,
    np.empty((0, DIMENSIONS), np.int8),
)


def describe(luma: np.ndarray, detection: Detection) -> Keypoints:
    """The keypoints of a 2-D array of grey levels from 0 to 255."""
    frames, samples = find_windows(luma, detection)
    projection, odd = _projection()
    # Unlike a BLAS product, this gives a row the same bits however many threads or rows there are.
    vectors = np.einsum("ks,ds->kd", samples, projection)
    hands = vectors[:, -1]
    flipped = hands < 0
    if detection.twins:
        doubtful = np.flatnonzero(np.abs(hands) < _DOUBTFUL_HAND * np.linalg.norm(vectors, axis=1))
        rows = np.concatenate([np.arange(len(frames)), doubtful])
        frames, vectors, flipped = frames[rows], vectors[rows], np.r_[flipped, ~flipped[doubtful]]
    vectors[flipped[:, None] & odd] *= -1
    sizes, angles, firmness = np.ascontiguousarray(frames[:, 2:].T)
    return Keypoints(frames[:, :2].copy(), sizes, angles, flipped, firmness, quantised(vectors))


def quantised(vectors: np.ndarray) -> np.ndarray:
    """Each row at the common length, as int8."""
    lengths = np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9)
    return np.rint(vectors * (LENGTH / lengths)).astype(np.int8)


def find_windows(luma: np.ndarray, detection: Detection) -> tuple[np.ndarray, np.ndarray]:
    """For each window, its row, column, size, angle and firmness; and its samples."""
    octaves = list(_octaves(luma, detection))
    if detection.most is not None and sum(len(blobs) for *_, blobs in octaves) > detection.most:
        # A large blob outlasts reduction and compression, which a small one as firm may not.
        worth = [
            b[:, 3] * np.sqrt(size * 2 ** (b[:, 2] / detection.steps)) for size, _, b in octaves
        ]
        bar = np.sort(np.concatenate(worth))[-detection.most - 1]
        octaves = [(s, o, b[w > bar]) for (s, o, b), w in zip(octaves, worth, strict=True)]
    frames, samples = [np.empty((0, 5), np.float32)], [np.empty((0, 2 * len(DISC)), np.float32)]
    for size, octave, blobs in octaves:
        levels = np.rint(blobs[:, 2]).clip(0, detection.steps - 1)
        for level in np.unique(levels).tolist():
            found = blobs[levels == level]
            smooth = blurred(octave, _SMOOTHING * detection.radius * 2 ** (level / detection.steps))
            scales = 2 ** (found[:, 2] / np.float32(detection.steps))
            radii = scales * np.float32(detection.radius)
            rows, angles, sampled = sample_windows(smooth, found, radii, detection.twins)
            frame = (found[rows, :2] + 0.5) * size, scales[rows] * size, angles, found[rows, 3]
            frames.append(np.column_stack(frame))
            samples.append(sampled)
    return np.concatenate(frames), np.concatenate(samples)


def _octaves(
    luma: np.ndarray, detection: Detection
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Each octave's pixel size, pixels and blobs."""
    size, octave = 1, np.ascontiguousarray(luma, np.float32)
    least, radius = float(detection.least), float(detection.radius)
    while min(octave.shape) > max(4, 1.7 * radius):
        if not detection.max_side or max(octave.shape) <= detection.max_side:
            blobs = find_blobs(octave, detection.steps, least, radius, detection.across_scales)
            if detection.cell:
                blobs = blobs[_firmest_in_cells(blobs, detection.cell, detection.steps)]
            yield size, octave, blobs
        size, octave = 2 * size, halved(octave)


def _firmest_in_cells(blobs: np.ndarray, cell: float, steps: int) -> np.ndarray:
    order = np.argsort(-blobs[:, 3], kind="stable")
    levels = np.rint(blobs[order, 2]).astype(np.int64)
    down, across = (blobs[order, :2].T / (cell * 2 ** (levels / steps))).astype(np.int64)
    return order[np.unique(levels << 56 | down << 28 | across, return_index=True)[1]]


@cache
def _projection() -> tuple[np.ndarray, np.ndarray]:
    """The matrix from samples to a vector, and which of its components a mirror negates.

    The components are uncorrelated, and those that edits disturb least come first. The last is
    the steadiest of those that a mirror negates, and its sign is the handedness.
    `benchmarks/keypoint_projection.py` fits it.
    """
    matrix = np.load(io.BytesIO((files(__package__) / PROJECTION_FILE).read_bytes()))
    return matrix, matrix[:, len(DISC) :].any(axis=1)
