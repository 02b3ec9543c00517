"""Made-up pictures for tests."""

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter


def photo(seed, height=48, width=64):
    """An 8-bit RGB picture with detail at several scales, as a photo has."""
    random = np.random.default_rng(seed)
    layers = sum(
        gaussian_filter(random.normal(size=(height, width, 3)), (sigma, sigma, 0.8)) * sigma**1.3
        for sigma in (0.7, 2, 6)
    )
    return np.rint(255 / (1 + np.exp(-layers / layers.std()))).astype(np.uint8)


def save(pixels, path, **settings):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **settings)
    return path
