"""Resizing in floating point, and the model of how a small image came from a large one."""

import numpy as np
from PIL import Image

from patchspark.core.restore.planes import Floats
from patchspark.imaging.decode import LUMA_WEIGHTS


def luma(image: Floats) -> Floats:
    """Return the BT.601 luma plane of a (height, width, 1 or 3) image."""
    return image[..., 0] if image.shape[2] == 1 else image @ LUMA_WEIGHTS


def resize(
    plane: Floats, height: int, width: int, kernel: Image.Resampling = Image.Resampling.BICUBIC
) -> Floats:
    """Resize one plane, anti-aliased when it shrinks. Bicubic is Keys's kernel with a = -0.5."""
    return np.asarray(Image.fromarray(plane).resize((width, height), kernel))


def bicubic(image: Floats, factor: int) -> Floats:
    """Enlarge a (height, width, channels) image by plain interpolation."""
    height, width, channels = image.shape
    planes = [resize(image[..., c], height * factor, width * factor) for c in range(channels)]
    return np.stack(planes, axis=2)


def back_project(estimate: Floats, small: Floats) -> Floats:
    """Correct a large plane so that shrinking it comes closer to the plane that was observed."""
    return estimate + resize(small - resize(estimate, *small.shape), *estimate.shape)


def consistent_enlargement(small: Floats, factor: int) -> Floats:
    """Enlarge a plane without a prior: bicubic, with the contrast that it loses put back."""
    estimate = resize(small, small.shape[0] * factor, small.shape[1] * factor)
    return back_project(back_project(estimate, small), small)
