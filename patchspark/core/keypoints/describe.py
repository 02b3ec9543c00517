"""Keypoints: blobs with a size, a direction, a handedness and a vector that describes them.

The vector is taken in the keypoint's own frame, so scaling, turning or mirroring the image leaves
it the same. Brightness, contrast and compression hardly move it.
"""

import io
from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import cache
from importlib.resources import files

import numpy as np

from patchspark.core.keypoints.blobs import blurred, find_blobs, firmest_in_cells, halved
from patchspark.core.keypoints.windows import DISC, sample_windows
from patchspark.jit import kernel
from patchspark.jit.simd import add_product, load, store

DIMENSIONS = 32
LENGTH = 127
"""Of a vector, whose components are int8."""
PROJECTION_FILE = "projection.npy"

_SMOOTHING = 0.125
"""The blur under a window's samples, as a share of its radius."""
_DOUBTFUL_HAND = 0.03
_BATCH = 2048
"""So many blobs are sampled at a time, since samples take ten times the room of a vector."""

_Windows = tuple[np.ndarray, np.ndarray]
"""Each window's row, column, size, angle and firmness; and its samples."""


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
    def joined(cls, parts: list["Keypoints"]) -> "Keypoints":
        """It empties `parts` as it goes, so that a gigabyte of them is never held twice."""
        end = sum(map(len, parts))
        whole = cls(
            centres=np.empty((end, 2), np.float32),
            sizes=np.empty(end, np.float32),
            angles=np.empty(end, np.float32),
            flipped=np.empty(end, bool),
            firmness=np.empty(end, np.float32),
            vectors=np.empty((end, DIMENSIONS), np.int8),
        )
        while parts:
            part = parts.pop()
            for name, values in vars(part).items():
                getattr(whole, name)[end - len(part) : end] = values
            end -= len(part)
        return whole


def describe(luma: np.ndarray, detection: Detection) -> Keypoints:
    """The keypoints of a 2-D array of grey levels from 0 to 255."""
    batches = windows(luma, detection)
    if detection.most is not None:  # Its batches are tiny, and each has a fixed cost.
        batches = _as_one(list(batches))
    return Keypoints.joined([_described(*batch, detection.twins) for batch in batches])


def _as_one(batches: list[_Windows]) -> Iterator[_Windows]:
    if batches:
        frames, samples = zip(*batches, strict=True)
        yield np.concatenate(frames), np.concatenate(samples)


def _described(frames: np.ndarray, samples: np.ndarray, twins: bool) -> Keypoints:
    projection, odd = _projection()
    vectors = np.zeros((len(samples), DIMENSIONS), np.float32)
    _project(samples, projection, vectors)
    flipped, vectors = vectors[:, -1] < 0, _at_length(vectors)
    if twins:
        doubtful = np.flatnonzero(np.abs(vectors[:, -1]) < _DOUBTFUL_HAND * LENGTH)
        rows = np.concatenate([np.arange(len(frames)), doubtful])
        frames, vectors = frames.take(rows, axis=0), vectors.take(rows, axis=0)
        flipped = np.concatenate([flipped, ~flipped[doubtful]])
    signs = np.array([np.ones(DIMENSIONS), 1 - 2 * odd], np.int8).take(flipped, axis=0)
    return Keypoints(
        frames[:, :2],
        frames[:, 2],
        frames[:, 3],
        flipped,
        frames[:, 4],
        np.rint(vectors).astype(np.int8) * signs,
    )


@kernel
def _project(samples: np.ndarray, projection: np.ndarray, vectors: np.ndarray) -> None:
    """Unlike a BLAS product, this gives a row the same bits however many rows there are."""
    for row in range(len(samples)):
        total = load(vectors, row * DIMENSIONS, DIMENSIONS)
        for place in range(len(projection)):
            weights = load(projection, place * DIMENSIONS, DIMENSIONS)
            total = add_product(total, weights, samples[row, place])
        store(vectors, row * DIMENSIONS, total)


def quantised(vectors: np.ndarray) -> np.ndarray:
    """Each row at the common length, as int8."""
    return np.rint(_at_length(vectors)).astype(np.int8)


def _at_length(vectors: np.ndarray) -> np.ndarray:
    lengths = np.sqrt(np.einsum("...d,...d->...", vectors, vectors))
    return vectors * (LENGTH / np.maximum(lengths, 1e-9))[..., None]


def windows(luma: np.ndarray, detection: Detection) -> Iterator[_Windows]:
    """The windows around the wanted blobs, in batches."""
    octaves = list(_octaves(luma, detection))
    if detection.most is not None and sum(len(blobs) for *_, blobs in octaves) > detection.most:
        # A large blob outlasts reduction and compression, which a small one as firm may not.
        worth = [
            b[:, 3] * np.sqrt(size * 2 ** (b[:, 2] / detection.steps)) for size, _, b in octaves
        ]
        bar = np.sort(np.concatenate(worth))[-detection.most - 1]
        octaves = [(s, o, b[w > bar]) for (s, o, b), w in zip(octaves, worth, strict=True)]
    for size, octave, blobs in octaves:
        levels = np.rint(blobs[:, 2]).clip(0, detection.steps - 1)
        for level in range(detection.steps):
            if not len(own := blobs[levels == level]):
                continue
            smooth = blurred(octave, _SMOOTHING * detection.radius * 2 ** (level / detection.steps))
            for start in range(0, len(own), _BATCH):
                found = own[start : start + _BATCH]
                scales = 2 ** (found[:, 2] / np.float32(detection.steps))
                radii = scales * np.float32(detection.radius)
                rows, angles, samples = sample_windows(smooth, found, radii, detection.twins)
                frame = (found[rows, :2] + 0.5) * size, scales[rows] * size, angles, found[rows, 3]
                yield np.column_stack(frame), samples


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
                blobs = firmest_in_cells(blobs, octave.shape, detection.cell, detection.steps)
            yield size, octave, blobs
        size, octave = 2 * size, halved(octave)


@cache
def _projection() -> tuple[np.ndarray, np.ndarray]:
    """The matrix from samples to a vector, and which of its components a mirror negates.

    The components are uncorrelated, and those that edits disturb least come first. The last is
    the steadiest of those that a mirror negates, and its sign is the handedness.
    `benchmarks/keypoint_projection.py` fits it.
    """
    matrix = np.load(io.BytesIO((files(__package__) / PROJECTION_FILE).read_bytes()))
    return np.ascontiguousarray(matrix.T), matrix[:, len(DISC) :].any(axis=1)
