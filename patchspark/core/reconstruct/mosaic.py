"""Rebuilds a photo's high band from its patches' nearest matches."""

import numpy as np

from patchspark.core.search.features import Feature
from patchspark.core.search.gather import gather_patches
from patchspark.core.search.kernels.topk import NOWHERE
from patchspark.core.search.space import Space
from patchspark.imaging.canvas import Canvas
from patchspark.imaging.decode import to_float
from patchspark.imaging.encode import to_uint8
from patchspark.imaging.layout import Corners, covering, grid
from patchspark.imaging.quality import psnr, ssim
from patchspark.options.search import SearchOptions
from patchspark.scan.runner import Runner

DIFFERENCE_GAIN = 4
_STRIP = 256


def covering_corners(size: int, height: int, width: int) -> Corners:
    """Patches that overlap by one pixel, with a last row and column set against the edges."""
    return grid(covering(height, size, size - 1), covering(width, size, size - 1))


def matched_bands(runner: Runner, space: Space, places: np.ndarray) -> np.ndarray:
    """The high band at each place; zero where there is no match."""
    size, found = space.options.patch_size, places != NOWHERE
    bands = np.zeros((len(places), size, size, 3), np.float32)
    if found.any():
        band = Feature(sigma=space.options.sigma)
        bands[found] = gather_patches(runner, space, places[found], band)
    return bands


class Mosaic:
    """A photo's own low band, under the average of the patches laid on it so far.

    Whole pictures are kept in 8 bits. Floats exist only for the rows that are being laid.
    """

    def __init__(self, pixels: np.ndarray, options: SearchOptions) -> None:
        self.original, self._size = pixels, options.patch_size
        self.picture, self.low_band = np.zeros((2, *pixels.shape), np.uint8)
        self._band, self._feature = Feature(sigma=options.sigma), Feature.of(options)
        nowhere = np.empty(0, np.int64)
        self._open = nowhere, nowhere, np.empty((0, self._size, self._size, 3), np.float32)
        """The patches that later ones may still overlap: rows, columns and bands."""

    def lay(self, rows: np.ndarray, cols: np.ndarray, bands: np.ndarray) -> None:
        """Add the next high-band patches, whose top-left pixels come in reading order."""
        if self._feature.normalized:
            # The match has the query's pattern, but not its contrast.
            own = self._band.patches(self.original, rows, cols, self._size)
            bands = bands * (self._contrast(own) / self._contrast(bands))
        # Rows above the last patch of the call before are finished.
        first = int(self._open[0].max(initial=0))
        open_rows, open_cols, open_bands = self._open
        rows, cols = np.append(open_rows, rows), np.append(open_cols, cols)
        bands = np.concatenate([open_bands, bands])
        top, bottom, width = int(rows[0]), int(rows[-1]) + self._size, self.original.shape[1]
        canvas = Canvas((bottom - top, width, 3), self._size)
        canvas.add(bands, rows - top, cols)
        own_band = self._band.window(self.original, range(first, bottom), range(width))
        low_band = to_float(self.original[first:bottom]) - own_band
        self.low_band[first:bottom] = to_uint8(low_band)
        self.picture[first:bottom] = to_uint8(low_band + canvas.image()[first - top :])
        is_open = rows + self._size > rows[-1]
        self._open = rows[is_open], cols[is_open], bands[is_open]

    def _contrast(self, patches: np.ndarray) -> np.ndarray:
        lengths = np.sqrt(np.square(patches).sum(axis=(1, 2, 3), keepdims=True))
        return np.maximum(lengths, self._feature.floor(patches[0].size))

    def score(self, picture: np.ndarray) -> tuple[float, float]:
        """The PSNR and SSIM of a picture against the original."""
        return psnr(self.original, picture), ssim(self.original, picture)

    def difference(self, picture: np.ndarray) -> np.ndarray:
        """The absolute error, magnified to be seen."""
        difference = np.empty_like(picture)
        for top in range(0, len(picture), _STRIP):
            rows = slice(top, top + _STRIP)
            error = np.abs(to_float(self.original[rows]) - to_float(picture[rows]))
            difference[rows] = to_uint8(DIFFERENCE_GAIN * error)
        return difference
