"""The arrays that restoration passes around, and their luma and chroma as JPEG defines them."""

import numpy as np
from numpy.typing import NDArray

from patchspark.imaging.decode import LUMA_WEIGHTS

Floats = NDArray[np.float32]
Indices = NDArray[np.intp]

_RED, _, _BLUE = np.eye(3, dtype=np.float32) - LUMA_WEIGHTS
TO_YCC = np.stack([LUMA_WEIGHTS, _BLUE / (2 * _BLUE[2]), _RED / (2 * _RED[0])])
FROM_YCC = np.linalg.inv(TO_YCC).astype(np.float32)


def luma(image: Floats) -> Floats:
    """Return the luma plane of a (height, width, 1 or 3) image."""
    return image[..., 0] if image.shape[2] == 1 else image @ LUMA_WEIGHTS


def fewest_channels(image: np.ndarray) -> np.ndarray:
    """One channel of grey that is stored as colour. Any other image is returned as it is."""
    first, *others = image.transpose(2, 0, 1)
    return image[..., :1] if all((first == other).all() for other in others) else image


def to_ycc(image: Floats) -> Floats:
    """Convert the last axis from RGB, with chroma centred on zero. Grey is luma already."""
    return image if image.shape[-1] == 1 else image @ TO_YCC.T


def from_ycc(image: Floats) -> Floats:
    """The inverse of `to_ycc`."""
    return image if image.shape[-1] == 1 else image @ FROM_YCC.T
