"""Where the patches and the tiles of an image lie."""

from itertools import pairwise
from math import ceil

import numpy as np
from numpy.typing import ArrayLike

Corners = tuple[np.ndarray, np.ndarray]
"""The rows and the columns of patches' top-left pixels."""


def patch_count(shapes: ArrayLike, size: int) -> np.ndarray:
    """How many overlapping patches fit in a (height, width), or in each of several."""
    return np.maximum(np.subtract(shapes, size - 1), 0).prod(axis=-1)


def grid(rows: np.ndarray, cols: np.ndarray) -> Corners:
    """Every crossing, in reading order."""
    return np.repeat(rows, len(cols)), np.tile(cols, len(rows))


def covering(length: int, size: int, step: int) -> np.ndarray:
    """Patch offsets `step` apart, and a last one that is set against the edge."""
    return np.append(np.arange(0, length - size, step), length - size)


def spans(length: int, longest: int, multiple: int = 1) -> list[range]:
    """Cut a length into nearly equal spans, each of which starts at a multiple of `multiple`."""
    if length <= 0:
        return []
    step = ceil(length / ceil(length / longest) / multiple) * multiple
    return [range(*ends) for ends in pairwise([*range(0, length, step), length])]
