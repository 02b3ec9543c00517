"""Cutting an image into overlapping patches, and averaging patches back into an image."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from patchspark.core.restore.planes import Floats, Indices
from patchspark.jit import allocating_kernel


def all_patches(image: Floats, side: int) -> Floats:
    """Return a view shaped (rows, columns, side, side * channels), indexed by top-left pixel."""
    height, _, channels = image.shape
    lines = image.reshape(height, -1)
    return sliding_window_view(lines, (side, side * channels))[:, ::channels]


def without_colour(patches: Floats, channels: int) -> Floats:
    """Subtract from each flattened patch its own mean colour."""
    pixels = patches.shape[1] // channels
    spread = np.tile(np.eye(channels, dtype=np.float32), pixels)
    centred: Floats = patches - (patches @ spread.T / pixels) @ spread
    return centred


class Canvas:
    """Collects overlapping estimates of patches; each pixel ends as the mean of its estimates."""

    def __init__(self, shape: tuple[int, ...], side: int) -> None:
        self._side = side
        self._total = np.zeros(shape, np.float32)
        self._corners = np.zeros(shape[:2], np.float32)

    def add(self, patches: Floats, rows: Indices, columns: Indices) -> None:
        """Add flattened patches at their top-left pixels."""
        lines = self._total.reshape(len(self._total), -1)
        _paste(lines, self._corners, patches.reshape(len(rows), self._side, -1), rows, columns)

    def image(self) -> Floats:
        """Return the average. Every pixel must have been covered."""
        padded = np.pad(self._corners, (self._side - 1, 0))
        down = sliding_window_view(padded, self._side, axis=0).sum(axis=2)
        cover = sliding_window_view(down, self._side, axis=1).sum(axis=2)
        average: Floats = self._total / cover[..., None]
        return average


@allocating_kernel
def _paste(
    lines: Floats, corners: Floats, patches: Floats, rows: Indices, columns: Indices
) -> None:
    count, side, width = patches.shape
    channels = width // side
    for patch in range(count):
        corners[rows[patch], columns[patch]] += 1
        for y in range(side):
            line = lines[rows[patch] + y, columns[patch] * channels :]
            for x in range(width):
                line[x] += patches[patch, y, x]
