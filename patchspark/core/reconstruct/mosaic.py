"""Rebuilds a photo's high band from its patches' nearest matches."""

import numpy as np

from patchspark.core.search.features import Feature, cut_patches
from patchspark.core.search.gather import gather_patches
from patchspark.core.search.kernels.topk import NOWHERE
from patchspark.core.search.space import Space
from patchspark.imaging.decode import to_float
from patchspark.imaging.encode import to_uint8
from patchspark.imaging.layout import Corners, covering, grid
from patchspark.imaging.quality import psnr, ssim
from patchspark.options.search import SearchOptions
from patchspark.scan.runner import Runner

DIFFERENCE_GAIN = 4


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
    """A photo's own low band, under the average of the patches laid on it so far."""

    def __init__(self, pixels: np.ndarray, options: SearchOptions) -> None:
        self.original = to_float(pixels)
        self._high_band = Feature(sigma=options.sigma).planes(pixels)
        self._feature = Feature.of(options)
        self._sums = np.zeros(self.original.shape, np.float32)
        self._counts = np.zeros((*self.original.shape[:2], 1), np.uint8)

    def lay(self, rows: np.ndarray, cols: np.ndarray, bands: np.ndarray) -> None:
        """Add high-band patches at distinct top-left pixels."""
        size = bands.shape[1]
        if self._feature.normalized:
            # The match has the query's pattern, but not its contrast.
            own = cut_patches(self._high_band, rows, cols, size)
            bands = bands * (self._contrast(own) / self._contrast(bands))
        for down, across in np.ndindex(size, size):
            self._sums[rows + down, cols + across] += bands[:, down, across]
            self._counts[rows + down, cols + across] += 1

    def _contrast(self, patches: np.ndarray) -> np.ndarray:
        lengths = np.sqrt(np.square(patches).sum(axis=(1, 2, 3), keepdims=True))
        return np.maximum(lengths, self._feature.floor(patches[0].size))

    def low_band(self) -> np.ndarray:
        return to_uint8(self.original - self._high_band)

    def picture(self) -> np.ndarray:
        return to_uint8(self.original - self._high_band + self._sums / np.maximum(self._counts, 1))

    def score(self, picture: np.ndarray) -> tuple[float, float]:
        """The PSNR and SSIM of an 8-bit picture against the original."""
        estimate = to_float(picture)
        return psnr(self.original, estimate), ssim(self.original, estimate)

    def difference(self, picture: np.ndarray) -> np.ndarray:
        """The absolute error, magnified to be seen."""
        return to_uint8(DIFFERENCE_GAIN * np.abs(self.original - to_float(picture)))
