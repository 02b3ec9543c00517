"""Simulated cameras: a clean photo goes in, and the noisy file that a camera would save comes out.

Each call invents a camera: shot and read noise on a Bayer mosaic, demosaicing, white balance, a
colour matrix, a tone curve, edge-aware smoothing, sharpening and JPEG. Pixels are floats in [0, 1].
"""

import io
from dataclasses import dataclass

import numpy as np
from PIL import Image
from scipy.ndimage import convolve, gaussian_filter

from patchspark.core.restore.planes import from_ycc, to_ycc
from patchspark.imaging.decode import to_float
from patchspark.imaging.encode import encode, to_uint8

_TENT = np.outer([1, 2, 1], [1, 2, 1]).astype(np.float32) / 4
_CROSS = np.float32([[0, 1, 0], [1, 4, 1], [0, 1, 0]]) / 4


@dataclass(frozen=True)
class Shot:
    truth: np.ndarray
    developed: np.ndarray
    """With noise, before rounding and compression."""
    saved: np.ndarray
    """The 8-bit samples that the file decodes to."""


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def subject(photo: Image.Image, side: int, rng: np.random.Generator) -> np.ndarray:
    """A clean square of a web photo, often as soft as a camera's picture is at full size."""
    # Shrinking first washes out the photo's own noise and blocks.
    scale = rng.uniform(0.45, 0.75)
    zoom = max(log_uniform(rng, 0.7, 9), 1, side / (scale * min(photo.size)))
    span = side / zoom / scale
    left, top = (rng.uniform(0, max(length - span, 0)) for length in photo.size)
    box = (left, top, min(left + span, photo.width), min(top + span, photo.height))
    small = photo.resize((round(side / zoom),) * 2, Image.Resampling.LANCZOS, box)
    planes = [
        np.asarray(band.convert("F").resize((side, side), Image.Resampling.BICUBIC))
        for band in small.split()
    ]
    pixels = (np.stack(planes, axis=2) / 255).clip(0, 1)
    black = rng.uniform(0, 0.08)
    return black + (rng.uniform(0.55, 1) - black) * pixels ** log_uniform(rng, 0.7, 1.4)


def shoot(clean: np.ndarray, level: float, rng: np.random.Generator, harsh: bool = False) -> Shot:
    """Photograph a scene with a random camera whose noise ends at `level` out of 255.

    A `harsh` one leaves coarser grain, and its file is compressed as for sharing.
    """
    noise = _smoothed(to_ycc(_sensor_noise(clean, level, rng)), to_ycc(clean)[..., 0], rng)
    if harsh:
        coarse = gaussian_filter(noise, (*[log_uniform(rng, 0.5, 2)] * 2, 0))
        noise = coarse + rng.uniform(0, 0.5, 3).astype(np.float32) * (noise - coarse)
        noise[..., 1:] *= log_uniform(rng, 0.5, 2)
    radius, amount = rng.uniform(0.6, 1.6), max(rng.uniform(-0.3, 1.3), 0)
    truth = to_ycc(clean)
    for luma in (noise[..., 0], truth[..., 0]):
        luma += amount * (luma - gaussian_filter(luma, radius))
    truth, noise = from_ycc(truth).clip(0, 1), from_ycc(noise)
    developed = (truth + noise * (level / 255 / max(float(noise.std()), 1e-6))).clip(0, 1)
    return Shot(truth, developed, (shared if harsh else saved)(developed, rng))


def saved(pixels: np.ndarray, rng: np.random.Generator, lossless: float = 0.2) -> np.ndarray:
    """As a file holds them: mostly a JPEG of high quality."""
    if rng.random() < lossless:
        return to_uint8(pixels)
    return _jpeg(pixels, round(101 - log_uniform(rng, 1, 35)), int(rng.integers(3)))


def shared(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """As an editor or a website saves them."""
    return _jpeg(pixels, int(rng.integers(60, 96)), int(rng.choice([0, 1, 2, 2, 2])))


def _jpeg(pixels: np.ndarray, quality: int, subsampling: int) -> np.ndarray:
    content = encode(pixels, "JPEG", quality=quality, subsampling=subsampling)
    return np.asarray(Image.open(io.BytesIO(content)))


def _sensor_noise(clean: np.ndarray, level: float, rng: np.random.Generator) -> np.ndarray:
    """What shot and read noise add to the picture after the tone curve."""
    gamma, toe = rng.uniform(1.7, 2.6), log_uniform(rng, 0.002, 0.06)
    low, high = toe ** (1 / gamma), (1 + toe) ** (1 / gamma)
    linear = (low + clean * (high - low)) ** gamma - toe
    mixing = -rng.uniform(0, 1, (3, 3)) * [[0, 0.9, 0.2], [0.3, 0, 0.5], [0.1, 0.8, 0]]
    matrix = mixing + np.diag(1 - mixing.sum(axis=1))
    balance = [rng.uniform(1.2, 2.6), 1, rng.uniform(1.2, 2.8)]
    develop = (matrix * balance).astype(np.float32)
    raw = (linear @ np.linalg.inv(develop).T).clip(0)
    shot = (level / 255) ** 2 * log_uniform(rng, 0.5, 4)
    deviation = np.sqrt(shot * (raw + log_uniform(rng, 0.001, 0.1)))
    noise = deviation * rng.standard_normal(raw.shape, np.float32)
    if rng.random() < 0.85:  # The others bin their pixels, so each has all three colours.
        noise = _demosaiced(noise, rng)
    exposed = (linear + noise @ develop.T).clip(0, 1)
    return to_float(((exposed + toe) ** (1 / gamma) - low) / (high - low) - clean)


def _demosaiced(full: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Keep one colour at each pixel and interpolate, borrowing detail between colours or not."""
    masks = np.zeros((3, *full.shape[:2]), np.float32)
    masks[0, ::2, ::2] = masks[1, ::2, 1::2] = masks[1, 1::2, ::2] = masks[2, 1::2, 1::2] = 1
    red, green, blue = masks * full.transpose(2, 0, 1)
    borrowed = min(rng.uniform(0, 1.6), 1)
    others = red + blue
    around = sum(np.roll(others, step, axis) for step in (2, -2) for axis in (0, 1)) / 4
    green = convolve(green, _CROSS) + borrowed * (others - around) / 2
    red, blue = (
        convolve(plane - borrowed * green * mask, _TENT) + borrowed * green
        for plane, mask in ((red, masks[0]), (blue, masks[2]))
    )
    return np.stack([red, green, blue], axis=2)


def _smoothed(noise: np.ndarray, luma: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """In-camera noise reduction, which is strongest on colour and spares edges."""
    if rng.random() < 0.12:
        return noise
    seen = luma + noise[..., 0]
    activity = gaussian_filter(np.square(seen - gaussian_filter(seen, 1.5)), 1.2)
    flat = 1 / (1 + (activity / (noise[..., 0].var() * log_uniform(rng, 1.5, 20) + 1e-9)) ** 2)
    radii = [log_uniform(rng, 0.5, 2), *[log_uniform(rng, 0.8, 7)] * 2]
    amounts = [min(rng.uniform(0, 1.3), 1) * flat, *[min(rng.uniform(0.6, 1.3), 1)] * 2]
    for channel, (radius, amount) in enumerate(zip(radii, amounts, strict=True)):
        plane = noise[..., channel]
        plane += amount * (gaussian_filter(plane, radius, truncate=3) - plane)
    return noise
