"""An image as tracing needs it: its luma in full, and a rough copy of its colours."""

from dataclasses import dataclass

import numpy as np
from PIL import Image
from scipy.ndimage import map_coordinates

from patchspark.core.keypoints.geometry import apply
from patchspark.core.keypoints.overlay import Box
from patchspark.core.keypoints.sampling import Octaves, octaves_of, sample
from patchspark.imaging.decode import LUMA_WEIGHTS, Picture, to_float
from patchspark.imaging.encode import to_uint8

_COLOUR_STEP = 2
_CELLS, _POINTS = 4, 6
"""Colours are compared in 4x4 cells, each the mean of 6x6 points."""
_CHROMA_GAINS = 0.5 / (1 - LUMA_WEIGHTS[::2])
_PALE = 0.8
"""A shape on transparency whose mean level is above this is laid on black."""


@dataclass(frozen=True)
class Photo:
    luma: Octaves
    colours: np.ndarray
    """RGB, reduced."""

    @classmethod
    def of(cls, pixels: np.ndarray) -> "Photo":
        image = Image.fromarray(to_uint8(pixels))
        colours = np.asarray(image.reduce(_COLOUR_STEP))
        return cls(octaves_of(np.asarray(image.convert("L"))), colours)

    def chroma(self, frame: np.ndarray, box: Box) -> np.ndarray:
        """Cr and Cb in a few cells of a box, away from its uncertain rim.

        `frame` takes the box's pixels to this image's.
        """
        shares = np.linspace(0.12, 0.88, _CELLS * _POINTS)
        points = np.stack(np.meshgrid(shares, shares, indexing="ij"), axis=2)
        places = apply(frame, box[0] + points * (box[1] - box[0])) // _COLOUR_STEP
        places = places.astype(int).clip(0, np.array(self.colours.shape[:2]) - 1)
        values = self.colours[places[..., 0], places[..., 1]]
        cells = values.reshape(_CELLS, _POINTS, _CELLS, _POINTS, 3).mean(axis=(1, 3))
        return _chroma_of(cells)

    def planes(self, grid: np.ndarray, shape: tuple[int, ...]) -> list[np.ndarray]:
        """Luma, which is NaN beyond the image, and Cr and Cb, where `grid` takes some samples."""
        luma = np.empty(shape, np.float32)
        sample(self.luma, grid, luma)
        places = apply(grid, np.moveaxis(np.indices(shape), 0, 2) + 0.5) / _COLOUR_STEP - 0.5
        bands = [
            map_coordinates(band, np.moveaxis(places, 2, 0), np.float32, order=1, mode="nearest")
            for band in np.moveaxis(self.colours, 2, 0)
        ]
        return [luma, *np.moveaxis(_chroma_of(np.dstack(bands)), 2, 0)]


def _chroma_of(colours: np.ndarray) -> np.ndarray:
    return (colours[..., ::2] - (colours @ LUMA_WEIGHTS)[..., None]) * _CHROMA_GAINS


def visible(picture: Picture) -> np.ndarray:
    """8-bit RGB on white, or on black if white would hide it."""
    if picture.alpha is not None and (alpha := to_float(picture.alpha[::2, ::2])).any():
        shade = to_float(picture.colour[::2, ::2]).mean(axis=2)
        if alpha.min() < 0.5 and np.average(shade, weights=alpha) > _PALE:
            return on_black(picture)
    return to_uint8(picture.on_white())


def on_black(picture: Picture) -> np.ndarray:
    negative = Picture(255 - to_uint8(picture.colour), picture.alpha, picture.format)
    return 255 - to_uint8(negative.on_white())
