"""The ways in which a photo is shown to a network. Ratios are width / height throughout."""

import io
import math
from dataclasses import dataclass

import numpy as np
from PIL import Image

from patchspark.imaging.encode import to_uint8

SIDE = 224
"""Every photo is squashed to this square first, so its present shape can tell a network nothing."""

BALANCED_LOG_RATIO = math.log(2)
"""Balanced views have a log ratio that is uniform between minus and plus this."""

_WORKING_PIXELS = 512 * 512
_FILTERS = (Image.Resampling.BILINEAR, Image.Resampling.BICUBIC, Image.Resampling.LANCZOS)


@dataclass(frozen=True)
class SquashedView:
    """A squashed picture, and the ratio that it had before."""

    square: Image.Image
    ratio: float


def working_copy(pixels: np.ndarray) -> Image.Image:
    """A decoded photo, reduced to the size from which views are cut."""
    photo = Image.fromarray(to_uint8(pixels))
    scale = math.sqrt(_WORKING_PIXELS / (photo.width * photo.height))
    if scale >= 1:
        return photo
    size = max(1, round(photo.width * scale)), max(1, round(photo.height * scale))
    return photo.resize(size, Image.Resampling.BICUBIC, reducing_gap=3)


def squash(picture: Image.Image) -> Image.Image:
    return picture.resize((SIDE, SIDE), Image.Resampling.BICUBIC, reducing_gap=3)


def flat_share(picture: Image.Image) -> float:
    """The share of pixels, inside any plain margins, that equal their neighbours exactly.

    If more of them have one grey level, as the paper between dense lines of text has, that share.
    """
    grey = np.asarray(picture.convert("L"))
    differs = (grey[1:, 1:] != grey[:-1, 1:]) | (grey[1:, 1:] != grey[1:, :-1])
    rows, columns = np.flatnonzero(differs.any(1)), np.flatnonzero(differs.any(0))
    if not len(rows):
        return 1.0
    inside = np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    levels = np.bincount(grey[1:, 1:][inside].ravel())
    return float(max(1 - differs[inside].mean(), levels.max() / levels.sum()))


def random_crop(
    photo: Image.Image, ratio: float, random: np.random.Generator, *, zoom: float = 1
) -> Image.Image:
    """Cut out the largest part that has this ratio, or ``1 / zoom`` of it, at a random place."""
    width = min(photo.width, photo.height * ratio) / zoom
    size = max(1, round(width)), max(1, round(width / ratio))
    left = int(random.integers(photo.width - size[0] + 1))
    top = int(random.integers(photo.height - size[1] + 1))
    return photo.crop((left, top, left + size[0], top + size[1]))


def _reencode(
    picture: Image.Image, random: np.random.Generator, sides: tuple[int, int]
) -> Image.Image:
    """Rescale each axis by its own random factor and save as a JPEG of random quality.

    After a plain squash, the JPEG block grid and the resampling blur differ by axis in a way that
    gives the ratio away. After this they follow a shape that has nothing to do with the ratio.
    """
    shortest, longest = np.log(sides)
    width, height = np.exp(random.uniform(shortest, longest, 2)).astype(int).tolist()
    rescaled = picture.resize((width, height), _FILTERS[random.integers(len(_FILTERS))])
    saved = io.BytesIO()
    rescaled.save(saved, "JPEG", quality=int(random.integers(50, 96)))
    return Image.open(saved)


def random_flip(picture: Image.Image, random: np.random.Generator) -> Image.Image:
    return picture.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if random.random() < 0.5 else picture


def random_for(image_id: str, seed: int) -> np.random.Generator:
    """Randomness that belongs to one image, whatever else is in the corpus or the batch."""
    return np.random.default_rng([seed, int(image_id[:16], 16)])


def balanced_crops(
    photo: Image.Image, count: int, random: np.random.Generator
) -> list[Image.Image]:
    """Crops whose ratio is log-uniform in [1/2, 2], one from each of ``count`` equal bands."""
    positions = (np.arange(count) + random.random(count)) / count
    ratios = np.exp((2 * positions - 1) * BALANCED_LOG_RATIO)
    return [random_crop(photo, ratio, random) for ratio in ratios]


def view_of(picture: Image.Image) -> SquashedView:
    return SquashedView(squash(picture), picture.width / picture.height)


def reencoded_view_of(
    picture: Image.Image, random: np.random.Generator, sides: tuple[int, int] = (SIDE, 2 * SIDE)
) -> SquashedView:
    """The view after a detour through a JPEG file whose sides are each drawn from `sides`."""
    return SquashedView(squash(_reencode(picture, random, sides)), picture.width / picture.height)
