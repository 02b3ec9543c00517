"""The one decoder, for corpus images, queries and training alike."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from patchspark.imaging.deep import deep_samples, unusual_tiff
from patchspark.imaging.header import (
    explaining_failure,
    open_image,
    orientation_of,
    readable_format,
)
from patchspark.imaging.jpeg import without_scan_data
from patchspark.imaging.profiles import grey_curve, transform_to_srgb

LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114], np.float32)
"""Of red, green and blue, from BT.601."""

Layers = tuple[np.ndarray, np.ndarray | None]
"""Colour and alpha, as in `Picture`."""


@dataclass(frozen=True)
class Picture:
    """Upright sRGB samples, uint8 or uint16, with grey and alpha as they were stored."""

    colour: np.ndarray
    """Shape (height, width, 1 or 3)."""
    alpha: np.ndarray | None
    """Shape (height, width)."""
    format: str

    def on_white(self) -> np.ndarray:
        """Three channels with no transparency."""
        colour = self.colour
        if self.alpha is not None:
            colour = _blend_onto_white(colour, self.alpha)
        return colour if colour.shape[2] == 3 else np.repeat(colour, 3, axis=2)


@dataclass(frozen=True)
class Description:
    """The true format and the upright size of an image that is known to decode."""

    format: str
    width: int
    height: int


def decode(content: bytes) -> np.ndarray:
    """Upright sRGB on white, shape (height, width, 3), uint8 or uint16: see `to_float`."""
    return read_picture(content).on_white()


def to_float(samples: np.ndarray) -> np.ndarray:
    """Samples as float32 in [0, 1]."""
    if samples.dtype.kind == "f":
        return samples.astype(np.float32, copy=False)
    return np.divide(samples, np.iinfo(samples.dtype).max, dtype=np.float32)


def read_picture(content: bytes) -> Picture:
    """Decode the first frame in full."""
    with explaining_failure():
        format = readable_format(content)
        (colour, alpha), orientation = _stored_layers(content, format)
    alpha = None if alpha is None else _upright(alpha, orientation)
    return Picture(_upright(colour, orientation), alpha, format)


def validate(content: bytes) -> Description:
    """Refuse what `read_picture` would refuse, at less cost."""
    with explaining_failure():
        format = readable_format(content)
        if format != "JPEG":
            height, width = read_picture(content).colour.shape[:2]
            return Description(format, width, height)
        image = open_image(without_scan_data(content), format)
        width, height = image.size
        # Whatever is left is parsed in full, but only one grey pixel is made from each block.
        image.draft("L", (1, 1))
        image.load()
    if orientation_of(image) > 4:
        width, height = height, width
    return Description(format, width, height)


def _stored_layers(content: bytes, format: str) -> tuple[Layers, int]:
    if format == "TIFF" and (unusual := unusual_tiff(content)):
        samples, orientation, profile = unusual
        return _deep_layers(samples, profile, None), orientation
    image = open_image(content, format)
    deep = deep_samples(image, content, format)
    image.load()
    profile = image.info.get("icc_profile")
    if deep is None:
        return _layers(image, profile), orientation_of(image)
    return _deep_layers(deep, profile, image.info.get("transparency")), orientation_of(image)


def _layers(image: Image.Image, profile: bytes | None) -> Layers:
    alpha = None
    if image.has_transparency_data:
        with_alpha = image if "A" in image.mode and image.mode != "PA" else image.convert("RGBA")
        alpha = np.asarray(with_alpha.getchannel("A"))
    mode = "L" if image.mode in ("1", "L", "LA") else "CMYK" if image.mode == "CMYK" else "RGB"
    if image.mode != mode:
        image = image.convert(mode)
    transform = transform_to_srgb(profile, mode) if profile else None
    if mode == "L":
        grey = np.asarray(image)[..., None]
        return grey_curve(transform)[grey] if transform else grey, alpha
    if transform:
        image = transform.apply(image)
    return np.asarray(image.convert("RGB") if image.mode == "CMYK" else image), alpha


def _deep_layers(samples: np.ndarray, profile: bytes | None, clear_colour: object) -> Layers:
    colour, alpha = samples, None
    if samples.shape[2] in (2, 4):
        colour, alpha = samples[..., :-1], samples[..., -1]
    elif clear_colour is not None:
        alpha = (samples != np.array(clear_colour)).any(axis=2) * np.uint16(65535)
    is_grey = colour.shape[2] == 1
    transform = transform_to_srgb(profile, "L" if is_grey else "RGB") if profile else None
    if transform and is_grey:
        curve = np.interp(np.arange(65536) / 257, np.arange(256), grey_curve(transform))
        colour = np.rint(curve * 257).astype(np.uint16)[colour]
    elif transform:  # Pillow's colour management stops at 8 bits.
        rounded = np.rint(colour / np.float32(257)).astype(np.uint8)
        colour = np.asarray(transform.apply(Image.fromarray(rounded))) * np.uint16(257)
    return colour, alpha


def _upright(samples: np.ndarray, orientation: int) -> np.ndarray:
    if orientation > 4:
        samples = samples.swapaxes(0, 1)
    down = -1 if orientation in (3, 4, 7, 8) else 1
    across = -1 if orientation in (2, 3, 6, 7) else 1
    return np.ascontiguousarray(samples[::down, ::across])


def _blend_onto_white(colour: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    if alpha.dtype.kind == "u" and alpha.min() == np.iinfo(alpha.dtype).max:
        return colour
    blended = np.empty(colour.shape, np.uint16)
    for top in range(0, len(colour), 256):  # In strips, so that the floats stay small.
        rows = slice(top, top + 256)
        shade = to_float(alpha[rows])[..., None] * (1 - to_float(colour[rows]))
        blended[rows] = np.rint((1 - shade).clip(0, 1) * 65535)
    return blended
