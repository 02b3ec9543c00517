"""Gives an image file a new shape, and changes nothing else about it that can be kept."""

import io
from typing import Any

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, JpegImagePlugin, PngImagePlugin

from patchspark.core.aspect.resave_deep import deep_resized, deep_tiff, resave_deep_colour
from patchspark.imaging.decode import read_picture
from patchspark.imaging.deep import deep_samples, is_negative_tiff, unusual_tiff
from patchspark.imaging.header import check_size, open_image, orientation_of, readable_format

_KEPT = ("icc_profile", "dpi", "xmp", "comment")
_QUALITY = 95
_TIFF_LAYOUT = frozenset(
    (254, 256, 257, 258, 259, 262, 266, 273, 277, 278, 279, 284, 317, 320, 322, 323, 324, 325, 330)
) | frozenset((338, 339, 347, 529, 530, 531, 532))
"""The tags that say how a TIFF's samples are stored, which the writer must set afresh."""


def stretched_size(width: int, height: int, ratio: float) -> tuple[int, int]:
    """The side that was squashed grows and the other stays, so no detail is thrown away."""
    return max(width, round(height * ratio)), max(height, round(width / ratio))


def has_several_frames(content: bytes) -> bool:
    """Whether it is an animation or has pages. A camera's extra previews do not count."""
    image = open_image(content, readable_format(content))
    return image.format != "MPO" and getattr(image, "n_frames", 1) > 1


def reshape(content: bytes, ratio: float) -> bytes:
    """The same format, colour mode and metadata, with this ratio when shown upright."""
    format = readable_format(content)
    if format == "TIFF" and unusual_tiff(content):
        return _from_decoded(content, ratio)
    image = open_image(content, format)
    deep = deep_samples(image, content, format)
    if deep is not None and deep.shape[2] == 1 and is_negative_tiff(image):
        return _from_decoded(content, ratio)
    image.load()
    exif = image.getexif()
    sideways = orientation_of(image) > 4
    size = stretched_size(*image.size, 1 / ratio if sideways else ratio)
    check_size(*size)
    if deep is not None and deep.shape[2] > 1:
        return resave_deep_colour(image, content, deep, size)
    settings = {name: image.info[name] for name in _KEPT if image.info.get(name)}
    settings |= _format_settings(image, content)
    if exif:
        settings["exif"] = _resized_exif(exif, size)
    if image.format == "HEIF":
        pillow_heif.register_heif_opener()
    saved = io.BytesIO()
    resized = _smooth(image).resize(size, Image.Resampling.LANCZOS)
    resized.save(saved, "JPEG" if image.format == "MPO" else image.format, **settings)
    return saved.getvalue()


def _from_decoded(content: bytes, ratio: float) -> bytes:
    """A TIFF that Pillow misreads, as a plain 16-bit one: upright and in sRGB."""
    picture = read_picture(content)
    layers = [picture.colour] if picture.alpha is None else [picture.colour, picture.alpha]
    size = stretched_size(picture.colour.shape[1], picture.colour.shape[0], ratio)
    check_size(*size)
    return deep_tiff(content, deep_resized(np.dstack(layers), size), keep_profile=False)


def _smooth(image: Image.Image) -> Image.Image:
    """Palette indices, single bits and a transparent colour key cannot be interpolated."""
    if image.mode in ("P", "PA") or ("transparency" in image.info and image.mode in ("L", "RGB")):
        grey = image.mode == "L"
        return image.convert("LA" if grey else "RGBA" if image.has_transparency_data else "RGB")
    return image.convert("L") if image.mode == "1" else image


def _resized_exif(exif: Image.Exif, size: tuple[int, int]) -> bytes:
    for tag in _TIFF_LAYOUT.intersection(exif):
        del exif[tag]
    camera = exif.get_ifd(ExifTags.IFD.Exif) if ExifTags.IFD.Exif in exif else {}
    if ExifTags.Base.ExifImageWidth in camera:
        camera[ExifTags.Base.ExifImageWidth], camera[ExifTags.Base.ExifImageHeight] = size
    return exif.tobytes()


def _format_settings(image: Image.Image, content: bytes) -> dict[str, Any]:
    if isinstance(image, JpegImagePlugin.JpegImageFile):
        return {
            "quality": _QUALITY,
            "subsampling": JpegImagePlugin.get_sampling(image),
            "progressive": bool(image.info.get("progressive")),
            "extra": b"".join(
                _photoshop_segment(data) for name, data in image.applist if name == "APP13"
            ),
        }
    if isinstance(image, PngImagePlugin.PngImageFile):
        texts = PngImagePlugin.PngInfo()
        for key, text in image.text.items():
            texts.add_text(key, text)
        return {"pnginfo": texts, "compress_level": 3}
    if image.format == "TIFF":
        # Pillow cannot write a camera's or a GPS block into a compressed file.
        blocks = {ExifTags.IFD.Exif, ExifTags.IFD.GPSInfo}.intersection(image.getexif())
        return {
            "compression": "raw" if blocks or image.info["compression"] == "raw" else "tiff_lzw"
        }
    return {"quality": _QUALITY, "lossless": image.format == "WEBP" and _is_lossless(content)}


def _is_lossless(webp: bytes) -> bool:
    start = 12  # Of the first RIFF chunk.
    while start < len(webp) and not webp.startswith((b"VP8 ", b"VP8L"), start):
        size = int.from_bytes(webp[start + 4 : start + 8], "little")
        start += 8 + size + size % 2
    return webp.startswith(b"VP8L", start)


def _photoshop_segment(data: bytes) -> bytes:
    """APP13 holds IPTC captions, credits and keywords, which Pillow reads but does not write."""
    return b"\xff\xed" + (len(data) + 2).to_bytes(2) + data
