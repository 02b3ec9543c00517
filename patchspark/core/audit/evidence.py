"""How far two aligned pictures agree in a way that chance cannot explain."""

import numpy as np

from patchspark.jit import inline, kernel

_BLOCK, _STRIDE = 6, 3
_NOISE = 0.2
"""The variance of a slope that rounding and compression cause, in squared 8-bit levels."""
_CHANCE = 0.15
"""A block that correlates less than this counts against the match."""
_RULED = 0.02
"""Below this share of slope along a row or a column, a block holds a frame or a rule."""


def evidence(first: np.ndarray, second: np.ndarray) -> float:
    """A sum over small blocks, at three resolutions, of how well their detail agrees.

    Flat areas, ramps and straight edges look alike in any two photos. So a block counts by the
    correlation of its slopes, less their mean, with every direction given equal weight: a
    straight edge can reach only one half.
    """
    total = 0.0
    for _ in range(3):
        total += _sum_blocks(first, second, np.empty(4), np.empty(4), np.empty((4, 4)))
        first, second = _halved(first), _halved(second)
    return total


def needed_evidence(chroma: np.ndarray, source_chroma: np.ndarray) -> float:
    """The evidence that scores one half.

    Windows, stripes and rings can look alike by chance, but seldom in the same colours too. Greys
    confirm nothing, and a recoloured copy has to prove itself by its detail alone.
    """
    gain = np.clip(np.vdot(chroma, source_chroma) / (np.square(source_chroma).sum() + 1), 0.5, 1.7)
    mismatch = np.sqrt(np.square(chroma - gain * source_chroma).mean())
    colourfulness = np.sqrt(np.square(chroma).mean())
    needed = np.interp(mismatch, (1.5, 4.5), (11, 36)), np.interp(colourfulness, (0, 4), (24, 11))
    return float(max(needed))


def _halved(image: np.ndarray) -> np.ndarray:
    rows = image[:-1:2] + image[1::2]
    return (rows[:, :-1:2] + rows[:, 1::2]) / 4


@kernel
def _sum_blocks(
    first: np.ndarray, second: np.ndarray, slopes: np.ndarray, means: np.ndarray, sums: np.ndarray
) -> float:
    total = 0.0
    for top in range(0, first.shape[0] - _BLOCK, _STRIDE):
        for left in range(0, first.shape[1] - _BLOCK, _STRIDE):
            means[:] = 0
            sums[:] = 0
            for row in range(top, top + _BLOCK):
                for col in range(left, left + _BLOCK):
                    slopes[0], slopes[1] = _slopes(first, row, col)
                    slopes[2], slopes[3] = _slopes(second, row, col)
                    for i in range(4):
                        means[i] += slopes[i] / _BLOCK**2
                        for j in range(4):
                            sums[i, j] += slopes[i] * slopes[j] / _BLOCK**2
            for i in range(4):
                for j in range(4):
                    sums[i, j] -= means[i] * means[j]
            total += _block_evidence(sums)
    return total * (_STRIDE / _BLOCK) ** 2


@inline
def _slopes(image: np.ndarray, row: int, col: int) -> tuple[float, float]:
    falling = image[row + 1, col + 1] - image[row, col]
    rising = image[row + 1, col] - image[row, col + 1]
    return falling / 2, rising / 2


@inline
def _block_evidence(covariance: np.ndarray) -> float:
    """From the covariance of both pictures' falling and rising slopes."""
    own_a = (covariance[0, 0] + covariance[2, 2]) / 2 + _NOISE
    own_b = (covariance[0, 1] + covariance[2, 3]) / 2
    own_c = (covariance[1, 1] + covariance[3, 3]) / 2 + _NOISE
    shared_a, shared_c = covariance[0, 2], covariance[1, 3]
    shared_b = (covariance[0, 3] + covariance[1, 2]) / 2
    determinant = own_a * own_c - own_b**2
    correlation = (own_a * shared_c + own_c * shared_a - 2 * own_b * shared_b) / (2 * determinant)
    found = np.log((1 - _CHANCE) / (1.02 - correlation))
    if found > 0:
        energy = own_a + own_c - 2 * _NOISE
        return found * min(1.0, (energy - 2 * abs(own_b)) / (energy + 2 * abs(own_b)) / _RULED)
    # Detail that disagrees counts against the match, as far as it stands above the noise.
    detail = 1 - _NOISE * (own_a + own_c) / (2 * determinant)
    return max(found, -0.3 * detail**2)
