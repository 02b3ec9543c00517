"""Fits the matrix that turns a keypoint's samples into its vector, and writes it into the package.

    python benchmarks/keypoint_projection.py PHOTOS

Each photo is turned, scaled, toned and compressed, and the windows that both versions find are
paired. The components are the directions in which different windows differ most, relative to how
much a pair differs (linear discriminants). The shipped matrix comes from 300 photos of DUTS-TR.
"""

import io
import sys
from pathlib import Path

import numpy as np
from harness import photo_files
from PIL import Image
from scipy.linalg import eigh
from scipy.spatial import KDTree

from patchspark.core.keypoints import describe

PHOTOS = 300
DETECTIONS = (
    describe.Detection(steps=3, radius=9.0, across_scales=True, most=200),
    describe.Detection(steps=2, least=2.0, cell=12),
)


def edited(photo: Image.Image, random: np.random.Generator) -> tuple[np.ndarray, complex]:
    """A copy, and the factor that moves a point, as across + down * i, about the centre."""
    scale, degrees = random.uniform(0.6, 1.1), random.uniform(0, 360)
    copy = photo.resize([round(side * scale) for side in photo.size], Image.Resampling.LANCZOS)
    gamma = random.uniform(0.7, 1.4)
    copy = copy.rotate(degrees, Image.Resampling.BICUBIC).point(lambda v: 255 * (v / 255) ** gamma)
    copy.save(file := io.BytesIO(), "JPEG", quality=int(random.integers(30, 90)))
    return np.asarray(Image.open(file)), scale * np.exp(-1j * np.radians(degrees))


def paired(photo: Image.Image, detection: describe.Detection, seed: int) -> np.ndarray:
    """The samples of the windows that a photo and its copy share: (2, pairs, samples)."""

    def poses(luma: np.ndarray, factor: complex) -> tuple[np.ndarray, np.ndarray]:
        frames, samples = map(np.concatenate, zip(*describe.windows(luma, detection), strict=True))
        down, across = (frames[:, :2] - np.divide(luma.shape, 2)).T
        axes = frames[:, 2] * np.exp(1j * frames[:, 3])
        return np.stack([across + 1j * down, axes]) * factor, samples

    copy, factor = edited(photo, np.random.default_rng(seed))
    (places, axes), samples = poses(np.asarray(photo), factor)
    (other_places, other_axes), other_samples = poses(copy, 1)
    if min(len(places), len(other_places)) < 4:
        return np.empty((2, 0, samples.shape[1]))
    tree = KDTree(np.c_[other_places.real, other_places.imag])
    gaps, near = tree.query(np.c_[places.real, places.imag], 4)
    same = (gaps < 1.5 * abs(axes)[:, None]) & (abs(other_axes[near] / axes[:, None] - 1) < 0.3)
    return np.stack([samples[same.nonzero()[0]], other_samples[near[same]]])


def main(folder: Path) -> None:
    photos = [Image.open(file).convert("L") for file in photo_files(folder)[:PHOTOS]]
    pairs = [paired(photo, d, seed) for seed, photo in enumerate(photos) for d in DETECTIONS]
    first, second = np.concatenate(pairs, axis=1)
    half, components = first.shape[1] // 2, []
    for part in (slice(0, half), slice(half, None)):  # What a mirror keeps, and what it negates.
        signal, noise = first[:, part], (first - second)[:, part]
        ratios, directions = eigh(
            noise.T @ noise / len(noise) / 2 + 1e-5 * np.eye(half),
            signal.T @ signal / len(signal) + 1e-8 * np.eye(half),
        )
        for ratio, direction in zip(ratios, directions.T, strict=True):
            row = np.zeros(2 * half, np.float32)
            row[part] = direction / np.sqrt(ratio + 0.1)
            components.append((ratio, row))
    components = sorted(components, key=lambda component: component[0])[: describe.DIMENSIONS]
    # The first odd component settles the handedness and so is never negative: it hashes nothing.
    hand = next(i for i, (_, row) in enumerate(components) if row[half:].any())
    components.append(components.pop(hand))
    print(f"{len(first):,} pairs; noise to signal:", *(f"{ratio:.2f}" for ratio, _ in components))
    target = Path(describe.__file__).with_name(describe.PROJECTION_FILE)
    np.save(target, np.stack([row for _, row in components]))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
