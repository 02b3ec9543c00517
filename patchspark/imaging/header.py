"""Opens an image file, and refuses from its header what must not be decoded."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from PIL import ExifTags, Image

from patchspark.errors import InputError
from patchspark.imaging.plugins import reader_of
from patchspark.imaging.png import sound_png
from patchspark.imaging.recognise import format_of

MAX_PIXELS = 200_000_000
MAX_SIDE = 2**18 - 1

RAW_REASON = "a camera RAW file: develop it to JPEG or TIFF first"
_LIMIT = f"the limit of {MAX_PIXELS // 10**6} megapixels and {MAX_SIDE:,} pixels a side"
_SENSOR_DATA = (32803, 34892)
"""The TIFF photometric interpretations "colour filter array" and "linear raw"."""


class UnreadableImageError(InputError):
    """Bytes that are not a whole image of a supported kind. The message is the reason."""


@contextmanager
def explaining_failure() -> Iterator[None]:
    """Turn the many kinds of error that decoders raise on damaged data into one."""
    try:
        yield
    except (UnreadableImageError, MemoryError):
        raise
    except SyntaxError:
        raise UnreadableImageError("its header is damaged, or of an unsupported kind") from None
    except Exception as error:
        raise UnreadableImageError(" ".join(str(error).split()) or repr(error)) from error


def readable_format(content: bytes) -> str:
    """The true format, whatever the file is called."""
    format = format_of(content)
    if format is None:
        if not content:
            raise UnreadableImageError("the file is empty")
        if content[:1024].lstrip().lower().startswith((b"<!doctype html", b"<html")):
            raise UnreadableImageError("an HTML page, not an image")
        raise UnreadableImageError("not an image in a supported format")
    if format == "RAW" or (format == "TIFF" and _is_raw_tiff(content)):
        raise UnreadableImageError(RAW_REASON)
    return format


def open_image(content: bytes, format: str) -> Image.Image:
    """Read the header alone, and refuse an image that is too large."""
    if format == "JXL":
        raise UnreadableImageError("JPEG XL can be read, but not edited: convert it first")
    content, profile = sound_png(content) if format == "PNG" else (content, None)
    image = reader_of(format)(io.BytesIO(content))
    check_size(*image.size)
    if profile:
        image.info["icc_profile"] = profile
    return image


def check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS or max(width, height) > MAX_SIDE:
        raise UnreadableImageError(f"{width}x{height} is past {_LIMIT}")


def orientation_of(image: Image.Image) -> int:
    """The EXIF orientation still to be applied to a loaded image, 1 to 8."""
    try:
        orientation = image.getexif().get(ExifTags.Base.Orientation)
    except Exception:  # Viewers show a photo whose EXIF block is broken, and so do we.
        return 1
    return int(orientation) if orientation in (2, 3, 4, 5, 6, 7, 8) else 1


def _is_raw_tiff(content: bytes) -> bool:
    """Most RAW formats are TIFF files whose first image is a thumbnail, with the real one below."""
    from tifffile import TiffFile

    with TiffFile(io.BytesIO(content)) as tiff:
        first: Any = tiff.pages.first
        pages = [first, *(first.pages or ())]
        return (
            first.is_dng
            or (first.is_reduced and len(pages) > 1)
            or any(page.photometric in _SENSOR_DATA for page in pages)
        )
