"""The views from which the default network learns.

Photos are what is scarce, so each is shown in many ways. None of them may tell the ratio by a cue
that a user's photo would lack.
"""

import math

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

from patchspark.core.aspect import views
from patchspark.core.aspect.views import SquashedView

_WIDEST_LOG_RATIO = 0.85
_LARGEST_ZOOM = 1.1
"""A smaller crop is enlarged by the squash, and its pixel grid then gives the ratio away."""
_TURNED_SHARE = 0.4
_RECOLOURED_SHARE = 0.8
_GREY_SHARE = 0.2
"""Of the recoloured views."""
_ENHANCERS = (ImageEnhance.Color, ImageEnhance.Contrast, ImageEnhance.Brightness)
_REENCODED_SHARE = 0.6
_THUMBNAIL_SHARE = 0.1
_THUMBNAIL_SIDES = (120, 320)


def augmented_view(photo: Image.Image, random: np.random.Generator) -> SquashedView:
    """A crop of a random shape, in which the photo's own shape plays no part."""
    ratio = math.exp(random.uniform(-_WIDEST_LOG_RATIO, _WIDEST_LOG_RATIO))
    if random.random() < _TURNED_SHARE:
        crop = turned_crop(photo, ratio, random.uniform(-math.pi, math.pi), random)
    else:
        crop = views.random_crop(photo, ratio, random, zoom=random.uniform(1, _LARGEST_ZOOM))
    view = _squashed(crop, random)
    square = (
        _recoloured(view.square, random) if random.random() < _RECOLOURED_SHARE else view.square
    )
    return SquashedView(views.random_flip(square, random), view.ratio)


def turned_crop(
    photo: Image.Image, ratio: float, angle: float, random: np.random.Generator
) -> Image.Image:
    """The largest crop of this ratio that fits at `angle`, in radians, at a random place.

    It shows the same things squashed along another axis.
    """
    turn = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
    shape = np.array([ratio, 1])
    size = np.maximum(np.floor(shape * (photo.size / (np.abs(turn) @ shape)).min()), 1)
    centre = np.divide(photo.size, 2) + (random.random(2) - 0.5) * (
        photo.size - np.abs(turn) @ size
    )
    to_photo = np.column_stack([turn, centre - turn @ size / 2]).ravel().tolist()
    width, height = size.astype(int).tolist()
    return photo.transform(
        (width, height), Image.Transform.AFFINE, to_photo, Image.Resampling.BICUBIC
    )


def _squashed(crop: Image.Image, random: np.random.Generator) -> SquashedView:
    """Taught on clean views alone, a network reads the blur that resampling leaves on each axis."""
    chance = random.random()
    if chance < _THUMBNAIL_SHARE:
        return views.reencoded_view_of(crop, random, _THUMBNAIL_SIDES)
    if chance < _REENCODED_SHARE:
        return views.reencoded_view_of(crop, random)
    return views.view_of(crop)


def _recoloured(picture: Image.Image, random: np.random.Generator) -> Image.Image:
    for enhancer in _ENHANCERS:
        picture = enhancer(picture).enhance(random.uniform(0.6, 1.4))
    return ImageOps.grayscale(picture).convert("RGB") if random.random() < _GREY_SHARE else picture
