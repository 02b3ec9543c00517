"""The views of a corpus photo that a prior learns from."""

import io

import numpy as np
from PIL import Image

from patchspark.core.restore.compression import standard_steps
from patchspark.core.restore.planes import Floats, luma
from patchspark.core.restore.quantisation import Quantiser
from patchspark.core.restore.resampling import Small
from patchspark.core.restore.resampling import resize as resize_plane
from patchspark.corpus.reader import ImageRecord
from patchspark.imaging.decode import read_picture, to_float
from patchspark.imaging.encode import encode
from patchspark.imaging.resize import resize

SMALLEST_SIDE = 32
# A large photo gives a few crops, so that it costs and counts about as much as any other.
_CROP_SIDE = 320
_CROPS = 4
_LOSSLESS = ("PNG", "BMP", "TIFF", "GIF", "PPM")
# Rounding three 8-bit channels disturbs luma as much as rounding it to this many levels.
_LUMA_LEVELS = 380


def generator_for(image: ImageRecord, seed: int, scan: int) -> np.random.Generator:
    """Random choices that depend on the photo alone, not on the partition that holds it."""
    return np.random.default_rng([seed, scan, int(image.image_id, 16)])


def views(
    image: ImageRecord, scales: tuple[float, ...], rng: np.random.Generator, *, grey: bool = False
) -> list[Floats]:
    """Return the photo, or crops of it, turned at random: in colour, or only its luma.

    A lossy photo is shrunk by one of `scales`, which washes out its compression blocks.
    """
    picture = read_picture(image.content)
    scale = 1.0 if picture.format in _LOSSLESS else float(rng.choice(scales))
    crops = (to_float(crop) for crop in _crops(picture.on_white(), rng))
    return [_view(luma(crop)[..., None] if grey else crop, scale, rng) for crop in crops]


def shrunk(truth: Floats, factor: int, quality: int | None = None) -> Small:
    """A sharp plane as a small 8-bit file would hold it: a clean one, or a JPEG of some quality."""
    small = resize_plane(truth, truth.shape[0] // factor, truth.shape[1] // factor).clip(0, 1)
    if quality is None:
        return Small(np.rint(small * _LUMA_LEVELS) / _LUMA_LEVELS)
    with Image.open(io.BytesIO(encode(small, "JPEG", quality=quality))) as file:
        return Small(to_float(np.asarray(file)), Quantiser(standard_steps()[quality - 1, 0]))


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
    turned = np.rot90(resize(pixels, height, width), int(rng.integers(4)))
    return np.ascontiguousarray(turned[:: rng.choice([1, -1])])
