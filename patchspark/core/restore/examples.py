"""The views of a corpus photo that a prior learns from."""

import numpy as np

from patchspark.core.restore.planes import Floats
from patchspark.corpus.reader import ImageRecord
from patchspark.imaging.decode import read_picture, to_float
from patchspark.imaging.resize import resize

SMALLEST_SIDE = 32
# A large photo gives a few crops, so that it costs and counts about as much as any other.
_CROP_SIDE = 320
_CROPS = 4
_LOSSLESS = ("PNG", "BMP", "TIFF", "GIF", "PPM")


def generator_for(image: ImageRecord, seed: int, scan: int) -> np.random.Generator:
    """Random choices that depend on the photo alone, not on the partition that holds it."""
    return np.random.default_rng([seed, scan, int(image.image_id, 16)])


def views(image: ImageRecord, scales: tuple[float, ...], rng: np.random.Generator) -> list[Floats]:
    """Return the photo, or crops of it, in colour and turned at random.

    A lossy photo is shrunk by one of `scales`, which washes out its compression blocks.
    """
    picture = read_picture(image.content)
    scale = 1.0 if picture.format in _LOSSLESS else float(rng.choice(scales))
    return [_view(crop, scale, rng) for crop in _crops(picture.on_white(), rng)]


def _crops(pixels: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    height, width = pixels.shape[:2]
    if height * width <= _CROPS * _CROP_SIDE**2:
        # Each scan then lays its grid of small pixels over the photo differently.
        return [pixels[rng.integers(4) :, rng.integers(4) :]]
    corners = rng.integers(
        np.maximum([height, width], _CROP_SIDE) - _CROP_SIDE + 1, size=(_CROPS, 2)
    )
    return [pixels[top : top + _CROP_SIDE, left : left + _CROP_SIDE] for top, left in corners]


def _view(pixels: np.ndarray, scale: float, rng: np.random.Generator) -> Floats:
    height, width = (round(side * scale) for side in pixels.shape[:2])
    turned = np.rot90(resize(to_float(pixels), height, width), int(rng.integers(4)))
    return np.ascontiguousarray(turned[:: rng.choice([1, -1])])
