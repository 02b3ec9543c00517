"""Writes a resampled picture with all that can be kept of the file that it came from."""

import io
from typing import Any

import numpy as np
from PIL import ExifTags, Image, JpegImagePlugin

from patchspark.imaging.decode import load_jpeg, read_picture, to_float
from patchspark.imaging.deep import deep_samples
from patchspark.imaging.density import Density, density_of, header_of
from patchspark.imaging.encode import encode, to_uint8
from patchspark.imaging.header import check_size, orientation_of, readable_format
from patchspark.imaging.heif import boxes
from patchspark.imaging.metadata import carried, jpeg_segments, png_chunks
from patchspark.imaging.motion import clip_of
from patchspark.imaging.png import cicp_of
from patchspark.imaging.profiles import transform_to_srgb
from patchspark.imaging.resave_deep import deep_png, deep_tiff
from patchspark.imaging.resize import resize
from patchspark.imaging.tiff import unusual_tiff

_QUALITY = 95
_NOMINAL_DPI = 72


def stretched_size(width: int, height: int, ratio: float) -> tuple[int, int]:
    """The side that was squashed grows and the other stays, so no detail is thrown away."""
    return max(width, round(height * ratio)), max(height, round(width / ratio))


def has_several_frames(content: bytes) -> bool:
    """Whether it is an animation or has pages. A camera's extra previews do not count."""
    return getattr(header_of(content), "n_frames", 1) > 1


def png_like(original: bytes, samples: np.ndarray, *, keep_profile: bool) -> bytes:
    """Upright `samples` as a PNG file, with the metadata and the print size of `original`.

    16-bit samples stay so. `keep_profile` says that they are still in the original's ICC profile.
    """
    image = header_of(original)
    density, (width, height) = density_of(image), _stored_size(image)
    if density:
        across, down = density.across / width, density.down / height
        if orientation_of(image) > 4:
            across, down = down, across
        density = _in_inches(density, across * samples.shape[1], down * samples.shape[0])
    return _png(image, samples, density, image.info.get("icc_profile") if keep_profile else None)


def reshape(content: bytes, ratio: float) -> bytes:
    """The same format, colour mode and metadata, with square pixels and this ratio when upright."""
    format, image = readable_format(content), header_of(content)
    if density := density_of(image):
        finer = max(density.across, density.down)
        density = _in_inches(density, finer, finer)
    if _is_beyond_pillow(content, format):
        saved = _from_decoded(content, image, ratio, density)
    else:
        saved = _from_stored(
            content, load_jpeg(content) if format == "JPEG" else image, ratio, density
        )
    return saved + clip_of(content, format)


def _from_stored(
    content: bytes, image: Image.Image, ratio: float, density: Density | None
) -> bytes:
    """Pillow's own pixels, whose colour mode and orientation stay as they are."""
    image.load()
    size = stretched_size(*image.size, 1 / ratio if orientation_of(image) > 4 else ratio)
    check_size(*size)
    settings = carried(image, size, density, upright=False)
    settings |= _format_settings(image, content, settings)
    saved = io.BytesIO()
    resized = _smooth(image).resize(size, Image.Resampling.LANCZOS)
    resized.save(saved, image.format, icc_profile=image.info.get("icc_profile"), **settings)
    return saved.getvalue()


def _from_decoded(
    content: bytes, image: Image.Image, ratio: float, density: Density | None
) -> bytes:
    """The decoder's upright pixels, for files whose depth or colours Pillow would spoil."""
    picture = read_picture(content, to_srgb=readable_format(content) == "JXL")
    size = stretched_size(picture.colour.shape[1], picture.colour.shape[0], ratio)
    check_size(*size)
    layers = [picture.colour] if picture.alpha is None else [picture.colour, picture.alpha]
    if picture.colour.dtype == np.uint8 and len(layers) == 1 and picture.colour.shape[2] == 3:
        samples = resize(picture.colour, size[1], size[0])
    else:
        samples = resize(to_float(np.dstack(layers)), size[1], size[0])
        is_deep = picture.colour.dtype != np.uint8
        samples = np.rint(samples * 65535).astype(np.uint16) if is_deep else to_uint8(samples)
    profile = picture.profile or _srgb_profile(image)
    if picture.format == "JXL":
        return _jxl(content, to_uint8(samples))
    if picture.format == "PNG":
        return _png(image, samples, density, profile)
    if picture.format == "TIFF":
        return deep_tiff(content, samples, profile)
    if picture.format == "HEIF":
        import pillow_heif

        pillow_heif.register_heif_opener()
    settings = carried(image, size, density, upright=True)
    return encode(samples, picture.format, quality=_QUALITY, icc_profile=profile, **settings)


def _png(
    image: Image.Image, samples: np.ndarray, density: Density | None, profile: bytes | None
) -> bytes:
    settings = carried(image, (samples.shape[1], samples.shape[0]), density, upright=True)
    settings |= {"pnginfo": png_chunks(image, settings), "icc_profile": profile}
    if samples.dtype != np.uint16:
        return encode(samples, **settings)
    return deep_png(encode(np.zeros((1, 1), np.uint8), **settings), np.atleast_3d(samples))


def _jxl(original: bytes, samples: np.ndarray) -> bytes:
    """In sRGB, with the original's EXIF and XMP boxes, plain or compressed."""
    from imagecodecs import jpegxl_encode

    parts = [bytes(jpegxl_encode(samples, level=_QUALITY, usecontainer=True, numthreads=1))]
    for kind, data in boxes(memoryview(original)) if original[4:8] == b"JXL " else ():
        if kind in (b"Exif", b"xml ", b"brob"):
            parts += [(len(data) + 8).to_bytes(4), kind, bytes(data)]
    return b"".join(parts)


def _is_beyond_pillow(content: bytes, format: str) -> bool:
    if format not in ("PNG", "TIFF"):
        return format in ("HEIF", "AVIF", "JXL")
    is_unusual = (cicp_of if format == "PNG" else unusual_tiff)(content) is not None
    return is_unusual or deep_samples(header_of(content), content) is not None


def _srgb_profile(image: Image.Image) -> bytes | None:
    """A decoded picture names no profile that is sRGB, but its file should go on saying so."""
    profile = image.info.get("icc_profile") if image.mode.startswith("RGB") else None
    return profile if profile and not transform_to_srgb(profile, "RGB") else None


def _stored_size(image: Any) -> tuple[int, int]:
    """Pillow gives a TIFF's size as it is when upright."""
    tags = getattr(image, "tag_v2", None)
    return (tags[ExifTags.Base.ImageWidth], tags[ExifTags.Base.ImageLength]) if tags else image.size


def _in_inches(old: Density, across: float, down: float) -> Density | None:
    """Pillow writes no density that lacks a unit, and an even one of those says nothing."""
    if old.per_inch:
        return Density(across, down)
    return (
        None
        if old.across == old.down or across == down
        else Density(_NOMINAL_DPI, _NOMINAL_DPI * down / across)
    )


def _smooth(image: Image.Image) -> Image.Image:
    """Palette indices, single bits and a transparent colour key cannot be interpolated."""
    if image.mode in ("P", "PA") or ("transparency" in image.info and image.mode in ("L", "RGB")):
        grey = image.mode == "L"
        return image.convert("LA" if grey else "RGBA" if image.has_transparency_data else "RGB")
    return image.convert("L") if image.mode == "1" else image


def _format_settings(image: Image.Image, content: bytes, kept: dict[str, Any]) -> dict[str, Any]:
    if isinstance(image, JpegImagePlugin.JpegImageFile):
        return {
            "quality": _QUALITY,
            "subsampling": JpegImagePlugin.get_sampling(image),
            "progressive": bool(image.info.get("progressive")),
            "extra": jpeg_segments(image),
        }
    if image.format == "PNG":
        return {"pnginfo": png_chunks(image, kept), "compress_level": 3}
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
