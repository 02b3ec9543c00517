"""How a small picture was shrunk, judged from the shape of its sharpest edges.

A prior undoes the blur of a bicubic reduction, which would harm a picture that never had that blur.
Dropped pixels leave steps along an edge, and sharpening leaves a halo beside it.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import softmax

from patchspark.core.restore.compression import Compression
from patchspark.core.restore.networks import attend
from patchspark.core.restore.planes import Floats, luma
from patchspark.core.restore.polish import settings
from patchspark.core.restore.quantisation import BLOCK, to_blocks
from patchspark.imaging.decode import to_float

KINDS = ("smooth", "crisp", "averaged", "dropped", "sharpened")
"""Bicubic or softer; Lanczos; the mean of each square; one pixel of each; an unsharp mask."""
WINDOW = 6
_MARGIN = WINDOW // 2
_MOST_PIXELS = 500_000
_GROUPS = np.array([0, 1, 1, 2, 2, 3, 3, 4])  # of the frequencies along one side
_PAIRS = np.minimum.outer(_GROUPS, _GROUPS) * BLOCK + np.maximum.outer(_GROUPS, _GROUPS)
_BANDS = (_PAIRS.reshape(-1, 1) == np.unique(_PAIRS)[1:]).astype(np.float32)
_BANDS /= _BANDS.sum(axis=0)
_FLOOR = 0.3 / 255  # what rounding to 8 bits leaves in any band


def reduction_odds(colour: np.ndarray, compression: Compression | None, factor: int) -> Floats:
    """The probability of each of `KINDS`, for (height, width, 1 or 3) samples."""
    return softmax(attend("reduction", describe(colour, compression, factor)))


def describe(colour: np.ndarray, compression: Compression | None, factor: int) -> Floats:
    """A row for each of the sharper blocks: the window at its steepest place, and its spectrum."""
    areas = _areas(colour, compression.luma.offset if compression else (0, 0))
    inner = areas[:, _MARGIN:-_MARGIN, _MARGIN:-_MARGIN]
    # Along both diagonals of each square of four pixels.
    slopes = np.square(inner[:, 1:, 1:] - inner[:, :-1, :-1])
    slopes += np.square(inner[:, 1:, :-1] - inner[:, :-1, 1:])
    slopes = slopes.reshape(len(areas), -1)
    chosen = np.argsort(-slopes.max(axis=1), kind="stable")[: len(areas) // 3 + 1]
    down, across = np.divmod(slopes[chosen].argmax(axis=1), BLOCK - 1)
    windows = sliding_window_view(areas, (WINDOW, WINDOW), axis=(1, 2))
    windows = windows[chosen, down + 1, across + 1].reshape(len(chosen), -1)
    contrast = windows.std(axis=1, keepdims=True) + 3 * _FLOOR
    spectra = to_blocks(inner[chosen].reshape(-1, BLOCK), (0, 0))[:, 0]
    bands = np.log(np.square(spectra) @ _BANDS + _FLOOR**2) / 2
    columns = [
        (windows - windows.mean(axis=1, keepdims=True)) / contrast,
        bands - np.log(contrast) + 1,
        np.log(contrast) + 2.5,
        np.abs(4 * windows - 2).max(axis=1, keepdims=True) ** 4 / 8,  # near black or white
        np.tile(settings(compression, factor), (len(chosen), 1)),
    ]
    return np.hstack(columns, dtype=np.float32)


def _areas(colour: np.ndarray, offset: tuple[int, int]) -> Floats:
    """Luma's blocks with a margin. They are a JPEG's own, whose edges must not count as detail."""
    side = BLOCK + 2 * _MARGIN
    short = [(0, max(side + BLOCK - length, 0)) for length in colour.shape[:2]]
    colour = np.pad(colour, [*short, (0, 0)], mode="symmetric") if np.any(short) else colour
    step = BLOCK * int(np.ceil(np.sqrt(colour.shape[0] * colour.shape[1] / _MOST_PIXELS)))
    top, left = (-(first + _MARGIN) % BLOCK for first in offset)
    areas = sliding_window_view(colour, (side, side, colour.shape[2]))[top::step, left::step]
    return luma(to_float(areas.reshape(-1, side, colour.shape[2])).clip(0, 1)).reshape(
        -1, side, side
    )
