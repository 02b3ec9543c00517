"""Loops over the pixels of two aligned pictures."""

import numpy as np

from patchspark.jit import allocating_kernel, inline, kernel

KNOTS = 13
"""Of a tone curve, evenly spaced from black to white."""
TERMS = KNOTS + 6
"""Then two of colour, and two of sharpness along each axis."""
_PRIMARIES = np.array([(0, 1.402, 0.299), (-0.344, -0.714, 0.587), (1.772, 0, 0.114)], np.float32)
"""For red, green and blue: what the two chromas add to the luma, and its share of the luma."""
_BLOCK = 16


@kernel
def split_colours(samples: np.ndarray, luma: np.ndarray, blue: np.ndarray, red: np.ndarray) -> None:
    """From flat 8-bit RGB samples, the flat planes of JPEG's YCbCr."""
    for place in range(len(luma)):
        r, g, b = samples[3 * place], samples[3 * place + 1], samples[3 * place + 2]
        luma[place] = (19595 * r + 38470 * g + 7471 * b + 0x8000) >> 16
        blue[place] = (32768 * b - 11059 * r - 21709 * g + 0x807FFF) >> 16
        red[place] = (32768 * r - 27439 * g - 5329 * b + 0x807FFF) >> 16


def highest(image: np.ndarray, reach: int) -> np.ndarray:
    """The largest value within `reach` pixels along both axes. It dilates a mask."""
    result = np.empty(image.shape, image.dtype)
    padded = np.empty(image.shape[1] + 2 * reach, image.dtype)
    _fill_highest(np.ascontiguousarray(image), reach, padded, result)
    return result


@kernel
def _fill_highest(image: np.ndarray, reach: int, padded: np.ndarray, result: np.ndarray) -> None:
    height, width = image.shape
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


def spread_of(luma: np.ndarray, reach: int = 2) -> np.ndarray:
    """The contrast around each pixel."""
    spread = highest(luma, reach)
    spread += highest(-luma, reach)
    return spread


@inline
def _copy(values: np.ndarray, target: np.ndarray) -> None:
    for col in range(len(target)):
        target[col] = values[col]


@inline
def _raise(values: np.ndarray, target: np.ndarray) -> None:
    for col in range(len(target)):
        target[col] = values[col] if values[col] > target[col] else target[col]


@allocating_kernel
def enlarge(small: np.ndarray, large: np.ndarray) -> None:
    """Fill `large` with the nearest values of `small`, and with 0 for NaN."""
    height, width = large.shape
    cols = np.empty(width, np.uint32)
    for col in range(width):
        cols[col] = (col + 0.5) * small.shape[1] / width
    for row in range(height):
        line, target = small[int((row + 0.5) * len(small) / height)], large[row]
        for col in range(width):
            target[col] = 0 if np.isnan(line[cols[col]]) else line[cols[col]]


@allocating_kernel
def model_terms(planes: np.ndarray, places: np.ndarray) -> np.ndarray:
    """What `predicted` weighs at some places, from a picture's luma and two chroma planes."""
    terms = np.zeros((len(places), TERMS))
    for i in range(len(places)):
        row, col = places[i, 0], places[i, 1]
        others = _others(planes, row, col)
        for primary in range(3):
            knot, past = _knot(planes[0, row, col], others, primary)
            terms[i, knot] += _PRIMARIES[primary, 2] * (1 - past)
            terms[i, knot + 1] += _PRIMARIES[primary, 2] * past
        for term, value in enumerate(others):
            terms[i, KNOTS + term] = value
    return terms


@allocating_kernel
def predicted(planes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The luma after a curve on each primary, another mix of the colours, and another sharpness."""
    result = planes[0].copy()
    for row in range(2, len(result) - 2):
        for col in range(2, result.shape[1] - 2):
            others, value = _others(planes, row, col), np.float32(0)
            for primary in range(3):
                knot, past = _knot(planes[0, row, col], others, primary)
                level = weights[knot] + past * (weights[knot + 1] - weights[knot])
                value += _PRIMARIES[primary, 2] * level
            for term in range(TERMS - KNOTS):
                value += weights[KNOTS + term] * others[term]
            result[row, col] = min(max(value, np.float32(0)), np.float32(255))
    return result


@inline
def _knot(luma: float, chroma: tuple, primary: int) -> tuple[np.uint32, float]:
    """The knot below a primary's level, and how far past it that is."""
    level = luma + _PRIMARIES[primary, 0] * chroma[0] + _PRIMARIES[primary, 1] * chroma[1]
    place = level * np.float32((KNOTS - 1) / 255)
    knot = np.uint32(min(max(place, np.float32(0)), np.float32(KNOTS - 2)))
    return knot, place - np.float32(knot)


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
def block_equations(first: np.ndarray, second: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """For each textured block, the equations of its shift (Lucas and Kanade, 1981).

    A row is the block's centre, the 2x2 matrix and the right-hand side, scaled to a trace of 2.
    """
    height, width = first.shape
    blocks, count = np.empty(((height // _BLOCK + 1) * (width // _BLOCK + 1), 8)), 0
    for top in range(1, height - _BLOCK // 2, _BLOCK):
        for left in range(1, width - _BLOCK // 2, _BLOCK):
            n = yy = yx = xx = ry = rx = y = x = r = 0.0
            for row in range(top, min(top + _BLOCK, height - 1)):
                for col in range(left + row % 2, min(left + _BLOCK, width - 1), 2):
                    if usable[row, col]:
                        down, across = _slopes(first, second, row, col)
                        gap = first[row, col] - second[row, col]
                        yy, yx, xx = yy + down * down, yx + down * across, xx + across * across
                        ry, rx = ry + gap * down, rx + gap * across
                        n, y, x, r = n + 1, y + down, x + across, r + gap
            if n < _BLOCK**2 / 4:
                continue
            # Without the means, so that a change of brightness on a slope is no movement.
            yy, yx, xx = yy - y * y / n + n, yx - y * x / n, xx - x * x / n + n
            if yy + xx > 16 * n:
                blocks[count, 0], blocks[count, 1] = top + _BLOCK / 2, left + _BLOCK / 2
                for i, value in enumerate((yy, yx, yx, xx, ry - r * y / n, rx - r * x / n)):
                    blocks[count, 2 + i] = 2 * value / (yy + xx)
                count += 1
    return blocks[:count]


@inline
def _slopes(first: np.ndarray, second: np.ndarray, row: int, col: int) -> tuple[float, float]:
    down = first[row + 1, col] - first[row - 1, col] + second[row + 1, col] - second[row - 1, col]
    across = first[row, col + 1] - first[row, col - 1] + second[row, col + 1] - second[row, col - 1]
    return down / 4, across / 4
