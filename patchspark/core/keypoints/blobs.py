"""Finds blobs: light or dark spots that an image and its edited copy both pick out.

A blob is a peak of the determinant of the Hessian of the blurred luma (Lindeberg, 1998). That is
large only where the luma curves in every direction, so edges and lines give none.
"""

from functools import lru_cache

import numpy as np

from patchspark.jit import inline, kernel

SIGMA = 1.6
"""The blur at which an octave's first level is searched, in the octave's pixels."""
_OWN_BLUR = 0.5
"""What a sharp image has already."""


def blurred(image: np.ndarray, sigma: float) -> np.ndarray:
    """A float32 image with a Gaussian blur of `sigma` in all. Its edge pixels are repeated."""
    taps, result = _taps(sigma), np.empty(image.shape, np.float32)
    _blur(image, taps, np.empty(image.shape[1] + 2 * len(taps), np.float32), result)
    return result


@lru_cache(64)
def _taps(sigma: float) -> np.ndarray:
    """From the middle of the filter outwards."""
    sigma = max(sigma**2 - _OWN_BLUR**2, 0.01) ** 0.5
    weights = np.exp(-0.5 * (np.arange(int(3 * sigma + 0.5) + 1) / sigma) ** 2)
    return (weights / (2 * weights.sum() - 1)).astype(np.float32)


@kernel
def _blur(image: np.ndarray, taps: np.ndarray, padded: np.ndarray, result: np.ndarray) -> None:
    (height, width), reach = image.shape, len(taps) - 1
    line = padded[reach : reach + width]
    for row in range(height):
        _weigh(image[row], taps[0], line)
        for tap in range(1, reach + 1):
            _add_pair(image[max(row - tap, 0)], image[min(row + tap, height - 1)], taps[tap], line)
        for tap in range(reach):
            padded[tap], padded[reach + width + tap] = line[0], line[width - 1]
        _weigh(line, taps[0], result[row])
        for tap in range(1, reach + 1):
            _add_pair(padded[reach - tap :], padded[reach + tap :], taps[tap], result[row])


@inline
def _weigh(values: np.ndarray, weight: float, total: np.ndarray) -> None:
    for col in range(len(total)):
        total[col] = weight * values[col]


@inline
def _add_pair(first: np.ndarray, second: np.ndarray, weight: float, total: np.ndarray) -> None:
    for col in range(len(total)):
        total[col] += weight * (first[col] + second[col])


def halved(image: np.ndarray) -> np.ndarray:
    """The next octave, as sharp in its own pixels as this one. An odd last line is left out."""
    height, width = image.shape
    result = np.empty((height // 2, width // 2), np.float32)
    _halve(image, np.empty(width + 2, np.float32), result)
    return result


@kernel
def _halve(image: np.ndarray, line: np.ndarray, result: np.ndarray) -> None:
    (height, width), three = image.shape, np.float32(3)
    for row in range(height // 2):
        above, below = image[max(2 * row - 1, 0)], image[min(2 * row + 2, height - 1)]
        upper, lower, half = image[2 * row], image[2 * row + 1], result[row]
        for col in range(width):
            line[col + 1] = above[col] + below[col] + three * (upper[col] + lower[col])
        line[0], line[width + 1] = line[1], line[width]
        for col in range(width // 2):
            inner = line[2 * col + 1] + line[2 * col + 2]
            half[col] = (line[2 * col] + line[2 * col + 3] + three * inner) / np.float32(64)


def find_blobs(
    octave: np.ndarray, steps: int, least: float, radius: float, across_scales: bool
) -> np.ndarray:
    """A row for each blob of an octave's `steps` levels: row, column, level, and firmness.

    Places count from the centre of the first pixel, and keep `radius` pixels of their level from
    the edges. With `across_scales`, a blob must also beat the levels on either side, and its
    level is a fraction.
    """
    levels, margins = [], np.maximum(0.85 * radius * 2 ** (np.arange(steps) / steps), 2)
    blobs, peaks = np.empty((octave.size // 8 + 8, 4), np.float32), np.zeros(octave.shape[1], bool)
    here = _curvature(octave, SIGMA)
    finer = _curvature(octave, SIGMA * 2 ** (-1 / steps)) if across_scales else here
    for level, margin in enumerate(margins.astype(int).tolist()):
        wanted = across_scales or level + 1 < steps
        coarser = _curvature(octave, SIGMA * 2 ** ((level + 1) / steps)) if wanted else here
        count = _list_peaks(finer, here, coarser, level, least, margin, across_scales, peaks, blobs)
        levels.append(blobs[:count].copy())
        finer, here = here if across_scales else coarser, coarser
    return np.concatenate(levels)


@kernel
def _list_peaks(
    finer: np.ndarray,
    here: np.ndarray,
    coarser: np.ndarray,
    level: int,
    least: float,
    margin: int,
    across_scales: bool,
    peaks: np.ndarray,
    blobs: np.ndarray,
) -> int:
    """Fill the first rows of `blobs` with those of one level, and count them."""
    (height, width), found, floor = here.shape, 0, np.float32(least * least)
    for row in range(margin, height - margin):
        _mark_peaks(here[row - 1], here[row], here[row + 1], floor, peaks)
        for col in range(margin, width - margin):
            if not peaks[col] or found == len(blobs):
                continue
            peak, between = here[row, col], 0.0
            if across_scales:
                before, after = _highest(finer, row, col), _highest(coarser, row, col)
                if before >= peak or after > peak:
                    continue
                between = summit(before, peak, after)
            down, across = _summit_around(here, row, col)
            if max(abs(down), abs(across)) < 1:
                blobs[found, 0], blobs[found, 1] = row + down, col + across
                blobs[found, 2], blobs[found, 3] = level + between, np.sqrt(peak)
                found += 1
    return found


def firmest_in_cells(
    blobs: np.ndarray, shape: tuple[int, ...], cell: float, steps: int
) -> np.ndarray:
    """Of an octave's blobs, the firmest in each square of `cell` pixels of each level."""
    best = np.full((steps + 1, int(shape[0] / cell) + 1, int(shape[1] / cell) + 1), -1, np.int32)
    _fill_cells(blobs, cell * 2 ** (np.arange(steps + 1) / steps), best)
    return blobs.take(best[best >= 0], axis=0)


@kernel
def _fill_cells(blobs: np.ndarray, sides: np.ndarray, best: np.ndarray) -> None:
    for blob in range(len(blobs)):
        level = min(max(int(blobs[blob, 2] + 0.5), 0), len(sides) - 1)
        cell = level, int(blobs[blob, 0] / sides[level]), int(blobs[blob, 1] / sides[level])
        if best[cell] < 0 or blobs[blob, 3] > blobs[best[cell], 3]:
            best[cell] = blob


def _curvature(octave: np.ndarray, sigma: float) -> np.ndarray:
    """The determinant of the Hessian, scaled so that levels can be compared."""
    result = np.zeros(octave.shape, np.float32)
    _fill_curvature(blurred(octave, sigma), np.float32(sigma**4), result)
    return result


@kernel
def _fill_curvature(smooth: np.ndarray, gain: np.float32, result: np.ndarray) -> None:
    quarter = np.float32(0.25)
    for row in range(1, len(smooth) - 1):
        above, line, below, out = smooth[row - 1], smooth[row], smooth[row + 1], result[row]
        for left in range(len(line) - 2):
            twice = line[left + 1] + line[left + 1]
            down = above[left + 1] + below[left + 1] - twice
            across = line[left] + line[left + 2] - twice
            twist = quarter * (above[left] + below[left + 2] - above[left + 2] - below[left])
            out[left + 1] = gain * (down * across - twist * twist)


@inline
def _mark_peaks(
    above: np.ndarray, line: np.ndarray, below: np.ndarray, floor: np.float32, peaks: np.ndarray
) -> None:
    for left in range(len(line) - 2):
        before = max(max(above[left], above[left + 1]), max(above[left + 2], line[left]))
        after = max(max(below[left], below[left + 1]), max(below[left + 2], line[left + 2]))
        peaks[left + 1] = (line[left + 1] > max(before, floor)) & (line[left + 1] >= after)


@inline
def _highest(response: np.ndarray, row: int, col: int) -> float:
    beside = max(response[row, col - 1], response[row, col + 1])
    return max(max(response[row - 1, col], response[row + 1, col]), max(beside, response[row, col]))


@inline
def summit(before: float, peak: float, after: float) -> float:
    """How far from the middle of three values the parabola through them is highest."""
    return 0.5 * (after - before) / max(2 * peak - before - after, 1e-12)


@inline
def _summit_around(response: np.ndarray, row: int, col: int) -> tuple[float, float]:
    """The offset of the summit of the quadratic through a pixel and its neighbours."""
    here = response[row, col]
    up, down = response[row - 1, col], response[row + 1, col]
    left, right = response[row, col - 1], response[row, col + 1]
    bend_down, bend_across = up + down - 2 * here, left + right - 2 * here
    twist = response[row + 1, col + 1] + response[row - 1, col - 1]
    twist = (twist - response[row + 1, col - 1] - response[row - 1, col + 1]) / 4
    slope_down, slope_across = (down - up) / 2, (right - left) / 2
    determinant = max(bend_down * bend_across - twist**2, 1e-20)
    return (
        (twist * slope_across - bend_across * slope_down) / determinant,
        (twist * slope_down - bend_down * slope_across) / determinant,
    )
