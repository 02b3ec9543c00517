"""Lanczos resampling."""

import numpy as np
from PIL import Image

from patchspark.imaging.decode import to_float


def fitted_size(height: int, width: int, max_side: int | None) -> tuple[int, int]:
    """The (height, width) of an image once its longer side is at most `max_side`."""
    if max_side is None or max(height, width) <= max_side:
        return height, width
    scale = max_side / max(height, width)
    return max(1, round(height * scale)), max(1, round(width * scale))


def resize(pixels: np.ndarray, height: int, width: int) -> np.ndarray:
    """Resample an RGB image. 8-bit samples stay so; any others come back as float32."""
    if pixels.shape[:2] == (height, width):
        return pixels

    def resample(samples: np.ndarray) -> np.ndarray:
        image = Image.fromarray(samples).resize((width, height), Image.Resampling.LANCZOS)
        return np.asarray(image)

    if pixels.dtype == np.uint8:
        return resample(pixels)
    channels = [resample(to_float(pixels[..., channel])) for channel in range(pixels.shape[2])]
    return np.stack(channels, axis=2).clip(0, 1)


def shrink(pixels: np.ndarray, max_side: int | None) -> np.ndarray:
    """Reduce an image whose longer side is above `max_side`."""
    return resize(pixels, *fitted_size(pixels.shape[0], pixels.shape[1], max_side))
