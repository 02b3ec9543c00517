"""How small pictures come about: what they show, and how they are shrunk and saved."""

import string
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont
from scipy.stats import loguniform

from patchspark.imaging.encode import encode

KERNELS = {
    "bicubic": "smooth",
    "bilinear": "smooth",
    "lanczos": "crisp",
    "box": "averaged",
    "nearest": "dropped",
    "sharpened": "sharpened",
}
"""The kind of reduction that each is, among `reduction.KINDS`."""
_FONTS = Path(matplotlib.get_data_path()) / "fonts" / "ttf"
_FACES = ("DejaVuSans", "DejaVuSerif", "DejaVuSansMono", "DejaVuSans-Bold", "STIXGeneral", "cmss10")


def shrunk(picture: Image.Image, factor: int, kernel: str, rng: np.random.Generator) -> np.ndarray:
    size = (picture.width // factor, picture.height // factor)
    if kernel != "sharpened":
        return np.asarray(picture.resize(size, Image.Resampling[kernel.upper()]))
    mask = ImageFilter.UnsharpMask(rng.uniform(0.5, 1.5), int(rng.integers(40, 150)), 0)
    first = rng.choice([Image.Resampling.BICUBIC, Image.Resampling.LANCZOS])
    return np.asarray(picture.resize(size, first).filter(mask))


def saved(pixels: np.ndarray, rng: np.random.Generator, lossless: float) -> bytes:
    """Mostly a 4:2:0 JPEG of a usual quality."""
    if rng.random() < lossless:
        return encode(pixels, "BMP")
    quality = int(rng.integers(4, 40) if rng.random() < 0.14 else rng.triangular(35, 50, 112))
    if rng.random() < 0.06:
        return encode(pixels, "WEBP", quality=min(quality, 95), method=2)
    subsampling = int(rng.choice(3, p=[0.14, 0.04, 0.82]))
    return encode(pixels, "JPEG", quality=min(quality, 100), subsampling=subsampling)


def sharp_square(photo: Image.Image, side: int, rng: np.random.Generator) -> Image.Image:
    """Half are shrunk a little, which washes out the photo's own blocks."""
    span = side if rng.random() < 0.5 else min(round(side * rng.uniform(1.1, 2)), *photo.size)
    left, top = (int(rng.integers(length - span + 1)) for length in photo.size)
    square = photo.crop((left, top, left + span, top + span))
    return square.resize((side, side), Image.Resampling.BICUBIC)


def page(side: int, rng: np.random.Generator) -> Image.Image:
    """Words, rules and shapes, as in a document, a chart, a drawing or a screenshot."""

    def colour() -> tuple[int, ...]:
        return tuple(np.resize(rng.integers(256, size=rng.choice([1, 3])), 3).tolist())

    zoom, paper = int(rng.choice([1, 1, 3])), int(rng.choice([255, 255, 240, 30]))
    picture = Image.new("RGB", (side * zoom,) * 2, colour() if rng.random() < 0.2 else (paper,) * 3)
    draw = ImageDraw.Draw(picture)
    for _ in range(int(loguniform.rvs(1, 30, random_state=rng))):
        corners = zoom * rng.integers(-side // 4, side * 5 // 4, (3, 2))
        shape = [draw.rectangle, draw.rectangle, draw.ellipse, draw.polygon][rng.integers(4)]
        points = corners if shape == draw.polygon else np.sort(corners[:2], axis=0)
        fill, width = (
            colour() if rng.random() < 0.4 else None,
            round(zoom * loguniform.rvs(1, 4, random_state=rng)),
        )
        shape(points.ravel().tolist(), fill, colour(), width)
    size = int(loguniform.rvs(10, 48, random_state=rng)) * zoom
    font = ImageFont.truetype(_FONTS / f"{rng.choice(_FACES)}.ttf", size)
    ink = colour() if rng.random() < 0.3 else (abs(paper - int(rng.integers(170, 256))),) * 3
    letters = list(string.ascii_lowercase * 3 + string.ascii_uppercase + string.digits + " " * 20)
    for top in range(0, picture.height, int(size * loguniform.rvs(1.2, 6, random_state=rng))):
        words = "".join(rng.choice(letters, rng.integers(3, 2 * picture.width // size + 4)))
        draw.text((int(rng.integers(picture.width // 4)), top), words, ink, font)
    return picture.reduce(zoom)
