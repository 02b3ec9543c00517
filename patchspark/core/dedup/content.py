"""Tells photographs from graphics and blank ground, by their flat areas."""

import numpy as np

from patchspark.core.dedup.kernels.pixels import highest, spread_of

_MOST_GROUNDS = 4
_DARKEST_PAPER = 140


def ground_of(luma: np.ndarray, within: np.ndarray) -> np.ndarray:
    """Where a mask holds one of the few levels that fill large, quite flat areas of it."""
    levels = np.rint(luma).astype(np.uint8)
    flat = np.bincount(levels[within & (spread_of(luma, 1) <= 2)], minlength=256)
    counts, is_ground = np.convolve(flat, np.ones(3), "same"), np.zeros(256, bool)
    for _ in range(_MOST_GROUNDS):
        level = int(counts.argmax())
        if counts[level] > 0.06 * within.sum():
            is_ground[max(level - 6, 0) : level + 7] = True
            counts[max(level - 6, 0) : level + 7] = 0
    return is_ground[levels] & within


def solid(mask: np.ndarray, reach: int) -> np.ndarray:
    """Without its lines and letters: all in which a square of this reach fits."""
    return highest(~highest(~mask, reach), reach)


def pictorial_part(luma: np.ndarray, within: np.ndarray) -> np.ndarray | None:
    """The photos in a graphic, if it has any. None if the picture is no graphic.

    A graphic is lines, letters or flat colour on a ground, as pages, charts and screenshots are.
    """
    counts = np.bincount(luma[::2, ::2][within[::2, ::2]].astype(np.uint8), minlength=256)
    shares, area = counts / max(counts.sum(), 1), int(within.sum())
    paper = np.convolve(shares, np.ones(21), "same")[_DARKEST_PAPER:]
    is_scan = paper.max() > 0.6  # A scan's paper is light, but not quite flat.
    if not is_scan and np.sort(shares)[-6:].sum() < 0.25:
        return None
    figure = within & ~ground_of(luma, within)
    if is_scan:
        figure &= np.abs(luma - (_DARKEST_PAPER + paper.argmax())) > 12
    if figure.sum() > 0.7 * area:
        return None
    reach, contrast = max(round(area**0.5 / 50), 1), spread_of(luma, 1)
    pictorial = solid(figure, reach)
    if (contrast[pictorial] <= 1.5).sum() >= 0.45 * pictorial.sum():
        return np.zeros_like(within)
    printed = figure & (contrast > 40) & ~highest(pictorial, 2 * reach)
    return pictorial if printed.sum() > 0.008 * area else None
