"""Cutting an image into overlapping patches, and averaging patches back into an image."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from patchspark.jit import kernel


def all_patches(image: np.ndarray, side: int) -> np.ndarray:
    """Return a view shaped (rows, columns, side, side * channels), indexed by top-left pixel."""
    height, _, channels = image.shape
    lines = image.reshape(height, -1)
    return sliding_window_view(lines, (side, side * channels))[:, ::channels]


class Canvas:
    """Collects overlapping estimates of patches; each pixel ends as the mean of its estimates."""

    def __init__(self, shape: tuple[int, ...], side: int) -> None:
        self._side = side
        self.total = np.zeros(shape, np.float32)
        self.corners = np.zeros(shape[:2], np.float32)
        """How many patches have their top-left at each pixel."""

    def add(self, patches: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> None:
        """Add float32 patches, flattened or not, at their top-left pixels."""
        lines = self.total.reshape(len(self.total), -1)
        shaped = patches.reshape(len(rows), self._side, self._side * self.total.shape[2])
        _paste(lines, self.corners, shaped, rows, columns)

    def image(self) -> np.ndarray:
        """Return the average, which is 0 where no patch lies."""
        height, width = self.corners.shape
        padded = np.pad(self.corners, (self._side - 1, 0))
        down = sum((padded[top : top + height] for top in range(1, self._side)), padded[:height])
        cover = sum(down[:, left : left + width] for left in range(self._side))
        return self.total / np.maximum(cover, 1)[..., None]


@kernel
def _paste(
    lines: np.ndarray, corners: np.ndarray, patches: np.ndarray, rows: np.ndarray, cols: np.ndarray
) -> None:
    count, side, width = patches.shape
    channels = width // side
    for patch in range(count):
        corners[rows[patch], cols[patch]] += 1
        for y in range(side):
            line = lines[rows[patch] + y, cols[patch] * channels :]
            for x in range(width):
                line[x] += patches[patch, y, x]
