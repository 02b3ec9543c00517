"""How far two aligned pictures agree in a way that chance cannot explain."""

import numpy as np

from patchspark.jit import allocating_kernel, inline

_CELL = 3
"""A block is 2x2 cells of this many samples a side, and blocks overlap."""
_NOISE = 0.2
"""The variance of a slope that rounding and compression cause, in squared 8-bit levels."""
_CHANCE = 0.15
"""A block that correlates less than this counts against the match."""
_RULED = 0.02
"""Below this share of slope along a row or a column, a block holds a frame or a rule."""


@allocating_kernel
def evidence(first: np.ndarray, second: np.ndarray) -> float:
    """A sum over small blocks, at three resolutions, of how well their detail agrees.

    Flat areas, ramps and straight edges look alike in any two photos. So a block counts by the
    correlation of its slopes, less their mean, with every direction given equal weight: a
    straight edge can reach only one half. Blocks that hold a NaN count for nothing.
    """
    total = 0.0
    for _ in range(3):
        if min(first.shape) <= 2 * _CELL:
            break
        cells = np.empty(((len(first) - 1) // _CELL, (first.shape[1] - 1) // _CELL, 10), np.float32)
        _fill_cells(first, second, cells)
        for row in range(cells.shape[0] - 1):
            for col in range(cells.shape[1] - 1):
                found = _block_evidence(cells, row, col)
                total += found / 4 if found == found else 0.0
        first, second = _halved(first), _halved(second)
    return total


@inline
def _fill_cells(first: np.ndarray, second: np.ndarray, cells: np.ndarray) -> None:
    """Sum each picture's falling and rising slopes, and the products that a block needs."""
    for down in range(cells.shape[0]):
        for across in range(cells.shape[1]):
            sums = cells[down, across]
            sums[:] = 0
            for row in range(down * _CELL, (down + 1) * _CELL):
                for col in range(across * _CELL, (across + 1) * _CELL):
                    (a, b), (c, d) = _slopes(first, row, col), _slopes(second, row, col)
                    own = a * a + c * c, a * b + c * d, b * b + d * d
                    values = (a, b, c, d, *own, a * c, a * d + b * c, b * d)
                    for i in range(10):
                        sums[i] += values[i]


@inline
def _slopes(image: np.ndarray, row: int, col: int) -> tuple[float, float]:
    falling = image[row + 1, col + 1] - image[row, col]
    rising = image[row + 1, col] - image[row, col + 1]
    return falling / 2, rising / 2


@inline
def _mean(cells: np.ndarray, row: int, col: int, i: int) -> float:
    upper = cells[row, col, i] + cells[row, col + 1, i]
    return (upper + cells[row + 1, col, i] + cells[row + 1, col + 1, i]) / (2 * _CELL) ** 2


@inline
def _block_evidence(cells: np.ndarray, row: int, col: int) -> float:
    """From the covariance of both pictures' falling and rising slopes."""
    a, b = _mean(cells, row, col, 0), _mean(cells, row, col, 1)
    c, d = _mean(cells, row, col, 2), _mean(cells, row, col, 3)
    own_a = (_mean(cells, row, col, 4) - a * a - c * c) / 2 + _NOISE
    own_b = (_mean(cells, row, col, 5) - a * b - c * d) / 2
    own_c = (_mean(cells, row, col, 6) - b * b - d * d) / 2 + _NOISE
    shared_a = _mean(cells, row, col, 7) - a * c
    shared_b = (_mean(cells, row, col, 8) - a * d - b * c) / 2
    shared_c = _mean(cells, row, col, 9) - b * d
    determinant = own_a * own_c - own_b**2
    correlation = (own_a * shared_c + own_c * shared_a - 2 * own_b * shared_b) / (2 * determinant)
    found = np.log((1 - _CHANCE) / (1.02 - correlation))
    if found > 0:
        energy = own_a + own_c - 2 * _NOISE
        return found * min(1.0, (energy - 2 * abs(own_b)) / (energy + 2 * abs(own_b)) / _RULED)
    # Detail that disagrees counts against the match, as far as it stands above the noise.
    detail = 1 - _NOISE * (own_a + own_c) / (2 * determinant)
    return max(found, -0.3 * detail**2)


@allocating_kernel
def _halved(image: np.ndarray) -> np.ndarray:
    half = np.empty((image.shape[0] // 2, image.shape[1] // 2), np.float32)
    for row in range(half.shape[0]):
        upper, lower = image[2 * row], image[2 * row + 1]
        for col in range(half.shape[1]):
            total = upper[2 * col] + upper[2 * col + 1] + lower[2 * col] + lower[2 * col + 1]
            half[row, col] = total / 4
    return half
