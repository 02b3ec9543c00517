"""Samples a picture on any turned, scaled or squashed grid, without aliasing."""

import math
from typing import NamedTuple

import numpy as np

from patchspark.jit import inline, kernel

_SHARP = 1.15
"""Up to this many pixels between samples, the four nearest pixels are enough."""


class Octaves(NamedTuple):
    """A picture's 8-bit luma and its halvings, end to end in one array."""

    pixels: np.ndarray
    shape: tuple[int, int]

    @property
    def luma(self) -> np.ndarray:
        return self.pixels[: self.shape[0] * self.shape[1]].reshape(self.shape)

    @property
    def box(self) -> np.ndarray:
        return np.array([(0, 0), self.shape], float)


def octaves_of(luma: np.ndarray) -> Octaves:
    """From a 2-D array of levels from 0 to 255."""
    height, width = luma.shape
    octaves = Octaves(np.zeros(luma.size * 4 // 3 + 1, np.uint8), (height, width))
    octaves.luma[:] = luma if luma.dtype == np.uint8 else np.rint(luma).clip(0, 255)
    _fill_halvings(octaves.pixels, height, width)
    return octaves


@kernel
def _fill_halvings(pixels: np.ndarray, height: int, width: int) -> None:
    start = 0
    while min(height, width) >= 2:
        stop = start + height * width
        for row in range(height // 2):
            upper = pixels[start + 2 * row * width :]
            lower, line = upper[width:], pixels[stop + row * (width // 2) :]
            for col in range(width // 2):
                total = upper[2 * col] + upper[2 * col + 1] + lower[2 * col] + lower[2 * col + 1]
                line[col] = (total + 2) >> 2
        start, height, width = stop, height // 2, width // 2


@kernel
def sample(octaves: Octaves, grid: np.ndarray, samples: np.ndarray) -> None:
    """Fill `samples`, whose pixels `grid` takes into the picture. Those outside it become NaN."""
    (height, width), start, shrink = octaves.shape, 0, 1.0
    tall, wide = math.hypot(grid[0, 0], grid[0, 1]), math.hypot(grid[1, 0], grid[1, 1])
    while min(tall, wide) * shrink >= 1.8 and min(height, width) >= 4:
        start, height, width, shrink = start + height * width, height // 2, width // 2, shrink / 2
    tall, wide = max(tall * shrink, 1.0), max(wide * shrink, 1.0)
    level = octaves.pixels[start:]
    for row in range(samples.shape[0]):
        for col in range(samples.shape[1]):
            down = grid[0, 0] * (row + 0.5) + grid[0, 1] * (col + 0.5) + grid[0, 2]
            across = grid[1, 0] * (row + 0.5) + grid[1, 1] * (col + 0.5) + grid[1, 2]
            if not (0 <= down <= octaves.shape[0] and 0 <= across <= octaves.shape[1]):
                samples[row, col] = np.nan
                continue
            down = min(max(down * shrink - 0.5, 0.0), height - 1.0)
            across = min(max(across * shrink - 0.5, 0.0), width - 1.0)
            if max(tall, wide) <= _SHARP:
                samples[row, col] = _bilinear(level, height, width, down, across)
            else:
                samples[row, col] = _tent(level, height, width, down, across, tall, wide)


@inline
def _bilinear(level: np.ndarray, height: int, width: int, down: float, across: float) -> float:
    row, col = int(down), int(across)
    here = row * width + col
    below, beside = width * (row < height - 1), int(col < width - 1)
    down, across = down - row, across - col
    upper = level[here] * (1 - across) + level[here + beside] * across
    lower = level[here + below] * (1 - across) + level[here + below + beside] * across
    return upper + down * (lower - upper)


@inline
def _tent(
    level: np.ndarray, height: int, width: int, down: float, across: float, tall: float, wide: float
) -> float:
    total = weights = 0.0
    left, right = max(int(across - wide + 1), 0), min(int(across + wide) + 1, width)
    for row in range(max(int(down - tall + 1), 0), min(int(down + tall) + 1, height)):
        row_weight = tall - abs(row - down)
        for col in range(left, right):
            weight = row_weight * (wide - abs(col - across))
            total += weight * level[np.uint64(row * width + col)]
            weights += weight
    return total / weights


@kernel
def smooth(image: np.ndarray, smoothed: np.ndarray) -> None:
    """Drop the finest detail, which compression and resampling change the most."""
    height, width = image.shape
    for row in range(height):
        above, line, below = image[max(row - 1, 0)], image[row], image[min(row + 1, height - 1)]
        for col in range(width):
            sides = line[max(col - 1, 0)] + line[min(col + 1, width - 1)]
            mean = (above[col] + below[col] + sides + 2 * line[col]) / 6
            smoothed[row, col] = mean if mean == mean else line[col]


@inline
def slopes_at(image: np.ndarray, row: int, col: int) -> tuple[float, float]:
    down = image[min(row + 1, image.shape[0] - 1), col] - image[max(row - 1, 0), col]
    across = image[row, min(col + 1, image.shape[1] - 1)] - image[row, max(col - 1, 0)]
    return down / 2, across / 2
