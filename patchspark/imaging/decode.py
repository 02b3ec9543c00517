"""The one decoder, for corpus images, queries and training alike."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from PIL import Image

from patchspark.imaging import heif, jpeg
from patchspark.imaging.cicp import Cicp
from patchspark.imaging.deep import deep_samples
from patchspark.imaging.header import (
    UnreadableImageError,
    explaining_failure,
    open_image,
    orientation_of,
    readable_format,
)
from patchspark.imaging.jxl import read_jxl
from patchspark.imaging.png import cicp_of
from patchspark.imaging.profiles import cmyk_in_srgb, in_srgb, transform_to_srgb
from patchspark.imaging.recognise import format_of
from patchspark.imaging.tiff import unusual_tiff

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
    profile: bytes | None = None
    """The ICC profile that the samples are in, if they were left in one other than sRGB."""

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


@dataclass(frozen=True)
class Reduced:
    """An upright image, of which each pixel is the mean of a square of the original's."""

    pixels: np.ndarray
    """uint8. Its sides are `height` and `width`, divided by `reduction` and rounded up."""
    width: int
    """Of the upright original, as is `height`."""
    height: int
    reduction: int
    """The side of that square: a power of two."""


def decode(content: bytes) -> np.ndarray:
    """Upright sRGB on white, shape (height, width, 3), uint8 or uint16: see `to_float`."""
    return read_picture(content).on_white()


def to_float(samples: np.ndarray) -> np.ndarray:
    """Samples as float32 in [0, 1]."""
    if samples.dtype.kind == "f":
        return samples.astype(np.float32, copy=False)
    return np.divide(samples, np.iinfo(samples.dtype).max, dtype=np.float32)


def read_picture(content: bytes, *, to_srgb: bool = True) -> Picture:
    """Decode the first frame in full.

    Without `to_srgb`, grey and RGB samples stay in their ICC profile, which the picture names.
    """
    with explaining_failure():
        format = readable_format(content)
        (colour, alpha), space, orientation = _stored_layers(content, format)
        profile = None
        if isinstance(space, Cicp):
            colour = colour if space.is_srgb else space.in_srgb(colour)
        elif space and to_srgb:
            colour = in_srgb(colour, space)
        elif space and transform_to_srgb(space, "L" if colour.shape[2] == 1 else "RGB"):
            profile = space
    alpha = None if alpha is None else upright(alpha, orientation)
    return Picture(upright(colour, orientation), alpha, format, profile)


def validate(content: bytes) -> Description:
    """Refuse what `read_picture` would refuse, at less cost."""
    with suppress(UnreadableImageError), explaining_failure():
        if format_of(content) == "JPEG" and (outline := jpeg.outline(content)):
            image = open_image(content, "JPEG")
            top = Image.new(image.mode, (image.width, min(image.height, jpeg.OUTLINE_ROWS)), None)
            top.frombytes(outline, "jpeg", image.mode, "")
            return Description("JPEG", *_upright_size(image))
    picture = read_picture(content)
    return Description(picture.format, picture.colour.shape[1], picture.colour.shape[0])


def decode_reduced(content: bytes, side: int) -> Reduced:
    """What `decode` gives, halved for as long as its longer side stays at or above `side`.

    A JPEG file yields that for a fraction of the work.
    """
    return _reduced(content, side, "RGB")


def decode_luma(content: bytes, side: int) -> Reduced:
    """`decode_reduced` in grey, with pixels of two dimensions. It is quicker still."""
    return _reduced(content, side, "L")


def _reduced(content: bytes, side: int, mode: str) -> Reduced:
    with suppress(UnreadableImageError), explaining_failure():
        is_jpeg = format_of(content) == "JPEG" and jpeg.has_end(content)
        if is_jpeg and (image := open_image(content, "JPEG")).mode != "CMYK":
            return _reduced_jpeg(image, side, mode)
    pixels = decode(content)
    image = Image.fromarray(pixels if pixels.dtype == np.uint8 else (pixels >> 8).astype(np.uint8))
    reduction = _reduction(image, side)
    return Reduced(np.asarray(image.reduce(reduction).convert(mode)), *image.size, reduction)


def _reduced_jpeg(image: Image.Image, side: int, mode: str) -> Reduced:
    (width, height), reduction = _upright_size(image), _reduction(image, side)
    profile = image.info.get("icc_profile")
    transform = transform_to_srgb(profile, image.mode) if profile else None
    drafted = 1 << min(reduction, 8, *image.size).bit_length() - 1
    image.draft(None if transform else mode, (image.width // drafted, image.height // drafted))
    small = image.reduce(reduction // drafted) if reduction > drafted else image
    small = transform.apply(small) if transform else small
    pixels = np.asarray(small if small.mode == mode else small.convert(mode))
    return Reduced(upright(pixels, orientation_of(image)), width, height, reduction)


def _reduction(image: Image.Image, side: int) -> int:
    return 1 << max((max(image.size) // side).bit_length() - 1, 0)


def _upright_size(image: Image.Image) -> tuple[int, int]:
    return (image.height, image.width) if orientation_of(image) > 4 else image.size


def load_jpeg(content: bytes) -> Image.Image:
    """Decode a JPEG file, also one whose scans are whole but have no end marker after them."""

    def loaded(content: bytes) -> Image.Image:
        image = open_image(content, "JPEG")
        image.load()
        return image

    if jpeg.has_end(content):
        with suppress(OSError):
            return loaded(content)
    if scans := jpeg.through_last_scan(content):
        image = loaded(scans + jpeg.END)
        if image.tobytes() == loaded(scans + jpeg.noise() + jpeg.END).tobytes():
            return image
    raise OSError(
        "its image data is damaged" if jpeg.has_end(content) else "image file is truncated"
    )


def _stored_layers(content: bytes, format: str) -> tuple[Layers, Cicp | bytes | None, int]:
    """With the colour space or ICC profile, and the orientation, that are still to be applied."""
    space: Cicp | bytes | None
    if format == "JXL":
        samples, space = read_jxl(content)
        return _split(samples), space, 1
    if format == "TIFF" and (unusual := unusual_tiff(content)):
        samples, orientation, profile = unusual
        return _split(samples), profile, orientation
    image = load_jpeg(content) if format == "JPEG" else open_image(content, format)
    space = None if image.mode == "CMYK" else _colour_space(image, content)
    if isinstance(space, Cicp) and format != "PNG":
        deep = heif.full_depth(image, content)
    else:
        deep = deep_samples(image, content)
    if deep is None or format not in ("HEIF", "AVIF"):  # Loading may turn it, or find its EXIF.
        image.load()
    layers = _layers(image) if deep is None else _split(deep, image.info.get("transparency"))
    return layers, space, orientation_of(image)


def _colour_space(image: Image.Image, content: bytes) -> Cicp | bytes | None:
    """Beside codes that tell of HDR, a profile is only a stand-in for older viewers."""
    profile, codes = image.info.get("icc_profile"), None
    if image.format in ("HEIF", "AVIF"):
        codes = heif.nclx_of(image, content)
    elif image.format == "PNG":
        codes = cicp_of(content)
    return codes if codes and not codes.is_srgb and (codes.is_hdr or not profile) else profile


def _layers(image: Image.Image) -> Layers:
    if image.mode == "CMYK":
        return cmyk_in_srgb(image, image.info.get("icc_profile")), None
    alpha = None
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    if image.has_transparency_data:
        image = image if "A" in image.mode and image.mode != "PA" else image.convert("RGBA")
        alpha = np.asarray(image.getchannel("A"))
    return np.atleast_3d(np.asarray(image if image.mode == mode else image.convert(mode))), alpha


def _split(samples: np.ndarray, clear_colour: object = None) -> Layers:
    if samples.shape[2] in (2, 4):
        return samples[..., :-1], samples[..., -1]
    if clear_colour is None:
        return samples, None
    return samples, (samples != np.array(clear_colour)).any(axis=2) * np.uint16(65535)


def upright(samples: np.ndarray, orientation: int) -> np.ndarray:
    """Apply an EXIF orientation."""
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
