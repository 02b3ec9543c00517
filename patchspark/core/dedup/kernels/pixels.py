"""Loops over the pixels of two aligned pictures."""

import numpy as np

from patchspark.jit import allocating_kernel, inline

KNOTS = 9
"""Of a tone curve, evenly spaced from black to white."""
TERMS = KNOTS + 6
"""Then two of colour, and two of sharpness along each axis."""
_BLOCK = 16


@allocating_kernel
def highest(image: np.ndarray, reach: int) -> np.ndarray:
    """The largest value within `reach` pixels along both axes. It dilates a mask."""
    height, width = image.shape
    result, padded = np.empty_like(image), np.empty(width + 2 * reach, image.dtype)
    line = padded[reach : reach + width]
    for row in range(height):
        _copy(image[row], line)
        for other in range(max(row - reach, 0), min(row + reach + 1, height)):
            _raise(image[other], line)
        for tap in range(reach):
            padded[tap], padded[reach + width + tap] = line[0], line[width - 1]
        _copy(padded, result[row])
        for tap in range(1, 2 * reach + 1):
            _raise(padded[tap:], result[row])
    return result


@inline
def _copy(values: np.ndarray, target: np.ndarray) -> None:
    for col in range(len(target)):
        target[col] = values[col]


@inline
def _raise(values: np.ndarray, target: np.ndarray) -> None:
    for col in range(len(target)):
        target[col] = values[col] if values[col] > target[col] else target[col]


@allocating_kernel
def model_terms(planes: np.ndarray, places: np.ndarray) -> np.ndarray:
    """What `predicted` weighs at some places, from a picture's luma and two chroma planes."""
    terms = np.zeros((len(places), TERMS))
    for i in range(len(places)):
        row, col = places[i, 0], places[i, 1]
        knot, past = _knot(planes[0, row, col])
        terms[i, knot], terms[i, knot + 1] = 1 - past, past
        for term, value in enumerate(_others(planes, row, col)):
            terms[i, KNOTS + term] = value
    return terms


@allocating_kernel
def predicted(planes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The luma after a tone curve, another mix of the colours, and a blur or a sharpening."""
    result = planes[0].copy()
    for row in range(2, len(result) - 2):
        for col in range(2, result.shape[1] - 2):
            knot, past = _knot(planes[0, row, col])
            value = weights[knot] + past * (weights[knot + 1] - weights[knot])
            others = _others(planes, row, col)
            for term in range(TERMS - KNOTS):
                value += weights[KNOTS + term] * others[term]
            result[row, col] = min(max(value, np.float32(0)), np.float32(255))
    return result


@inline
def _knot(level: float) -> tuple[int, float]:
    place = min(max(level, np.float32(0)), np.float32(255)) * np.float32((KNOTS - 1) / 255.01)
    return np.uint32(place), place - np.float32(np.uint32(place))


@inline
def _others(planes: np.ndarray, row: int, col: int) -> tuple:
    y, x, one, two = np.uint64(row), np.uint64(col), np.uint64(1), np.uint64(2)
    twice = planes[0, y, x] + planes[0, y, x]
    return (
        planes[1, y, x],
        planes[2, y, x],
        planes[0, y - one, x] + planes[0, y + one, x] - twice,
        planes[0, y, x - one] + planes[0, y, x + one] - twice,
        planes[0, y - two, x] + planes[0, y + two, x] - twice,
        planes[0, y, x - two] + planes[0, y, x + two] - twice,
    )


@allocating_kernel
def block_shifts(luma: np.ndarray, residual: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """For each textured block, how many pixels its content has moved (Lucas and Kanade, 1981).

    The length counts only along directions in which the block has edges.
    """
    height, width = luma.shape
    shifts, count = np.empty((height // _BLOCK + 1) * (width // _BLOCK + 1)), 0
    for top in range(1, height - _BLOCK // 2, _BLOCK):
        for left in range(1, width - _BLOCK // 2, _BLOCK):
            n = yy = yx = xx = ry = rx = y = x = r = 0.0
            for row in range(top, min(top + _BLOCK, height - 1)):
                for col in range(left, min(left + _BLOCK, width - 1)):
                    if usable[row, col]:
                        down = (luma[row + 1, col] - luma[row - 1, col]) / 2
                        across = (luma[row, col + 1] - luma[row, col - 1]) / 2
                        yy, yx, xx = yy + down * down, yx + down * across, xx + across * across
                        ry, rx = ry + residual[row, col] * down, rx + residual[row, col] * across
                        n, y, x, r = n + 1, y + down, x + across, r + residual[row, col]
            if n < _BLOCK**2 / 2:
                continue
            # Without the means, so that a change of brightness on a slope is no movement.
            yy, yx, xx = yy - y * y / n + n, yx - y * x / n, xx - x * x / n + n
            ry, rx = ry - r * y / n, rx - r * x / n
            if yy + xx > 16 * n:
                explained = (xx * ry * ry - 2 * yx * ry * rx + yy * rx * rx) / (yy * xx - yx * yx)
                shifts[count] = np.sqrt(2 * explained / (yy + xx))
                count += 1
    return shifts[:count]
