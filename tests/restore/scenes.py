"""Made-up pictures with edges worth learning, and the damage done to them."""

import numpy as np
from PIL import Image, ImageDraw

from patchspark import DenoiseOptions, UpscaleOptions

SMALL_CASCADE = UpscaleOptions(stages=2, anchors=16)
SMALL_MIXTURE = DenoiseOptions(components=6)


def scene(seed, height=60, width=72):
    """Overlapping discs of random colours, anti-aliased, as 8-bit RGB."""
    random = np.random.default_rng(seed)
    canvas = Image.new("RGB", (4 * width, 4 * height), "grey")
    draw = ImageDraw.Draw(canvas)
    for _ in range(height * width // 120):
        colour = random.integers(40, 216) + random.integers(-30, 31, 3)
        centre = tuple(random.uniform(0, canvas.size).tolist())
        draw.circle(centre, random.uniform(12, 60), tuple(colour.tolist()))
    return np.asarray(canvas.reduce(4))


def shrunk(pixels, factor):
    size = (pixels.shape[1] // factor, pixels.shape[0] // factor)
    return np.asarray(Image.fromarray(pixels).resize(size, Image.Resampling.BICUBIC))


def noisy(pixels, level, seed=0):
    """Floats, not clipped."""
    noise = np.random.default_rng(seed).normal(0, level, pixels.shape)
    return ((pixels + noise) / 255).astype(np.float32)


def drawing(height, width):
    """Small text, rules and fills, as in a screenshot."""
    page = Image.new("RGB", (width, height), "white")
    draw = ImageDraw.Draw(page)
    draw.rectangle((0, 0, width, 30), "steelblue")
    draw.ellipse((width // 2, height // 2, width - 9, height - 9), "gold", "red", 3)
    for top in range(6, height, 22):
        draw.text((4, top), "Sphinx of black quartz, judge my vow. " * 2, "black", font_size=15)
    return np.asarray(page)
