"""Tells photographs from graphics and blank ground, by their flat areas."""

import numpy as np

from patchspark.core.dedup.difference import spread_of
from patchspark.core.dedup.kernels.pixels import highest

_MOST_GROUNDS = 4


def ground_of(luma: np.ndarray, within: np.ndarray) -> np.ndarray:
    """Where a mask holds one of the few levels that fill large, quite flat areas of it."""
    levels = np.rint(luma).astype(np.uint8)
    counts = np.bincount(levels[within & (spread_of(luma, 1) <= 2)], minlength=256)
    counts, is_ground = np.convolve(counts, np.ones(3), "same"), np.zeros(256, bool)
    for _ in range(_MOST_GROUNDS):
        level = int(counts.argmax())
        if counts[level] > 0.06 * within.sum():
            is_ground[max(level - 6, 0) : level + 7] = True
            counts[max(level - 6, 0) : level + 7] = 0
    return is_ground[levels] & within


def solid(mask: np.ndarray, reach: int) -> np.ndarray:
    """Without its lines and letters: all in which a square of this reach fits."""
    return highest(~highest(~mask, reach), reach)


def is_graphic(luma: np.ndarray, within: np.ndarray) -> bool:
    """Whether it is mostly paper or flat colour, as pages, charts and screenshots are."""
    levels = luma[within]
    counts = np.bincount(levels.astype(np.uint8), minlength=256)
    paper = np.convolve(counts, np.ones(21), "same")
    if paper[140:].max() > 0.6 * len(levels):  # A scan's paper is light, but not quite flat.
        return True
    pictorial = solid(within & ~ground_of(luma, within), max(round(len(levels) ** 0.5 / 80), 1))
    return bool(pictorial.sum() < 0.3 * len(levels))
