"""The one decoder, for corpus images, queries and training alike."""

import io
from dataclasses import dataclass

import numpy as np
import pillow_heif
from PIL import Image, ImageCms, ImageOps

from patchspark.errors import InputError

MAX_PIXELS = 200_000_000
MAX_SIDE = 2**18 - 1
FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF", "JPEG2000", "PPM")

pillow_heif.register_heif_opener()
# Pillow warns from 89 megapixels; `open_image` applies our own limit.
Image.MAX_IMAGE_PIXELS = MAX_PIXELS


class UnreadableImageError(InputError):
    """Bytes that are not a whole image of a supported kind. The message is the reason."""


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
            blended = 1 - to_float(self.alpha)[..., None] * (1 - to_float(colour))
            colour = np.rint(blended * 65535).astype(np.uint16)
        return colour if colour.shape[2] == 3 else np.repeat(colour, 3, axis=2)


def decode(content: bytes) -> np.ndarray:
    """Upright sRGB on white, shape (height, width, 3), uint8 or uint16: see `to_float`."""
    return read_picture(content).on_white()


def to_float(samples: np.ndarray) -> np.ndarray:
    """Samples as float32 in [0, 1]."""
    if samples.dtype.kind == "f":
        return samples.astype(np.float32, copy=False)
    return np.divide(samples, np.iinfo(samples.dtype).max, dtype=np.float32)


def open_image(content: bytes) -> Image.Image:
    """Read the header alone, and refuse an image that is too large."""
    image = Image.open(io.BytesIO(content), formats=FORMATS)
    if image.width * image.height > MAX_PIXELS or max(image.size) > MAX_SIDE:
        raise UnreadableImageError(
            f"{image.width}x{image.height} is past the limit of {MAX_PIXELS // 10**6} megapixels"
            f" and {MAX_SIDE:,} pixels a side"
        )
    return image


def read_picture(content: bytes) -> Picture:
    """Decode the first frame in full."""
    try:
        image = open_image(content)
        stored_as = image.format or ""
        image.load()
        ImageOps.exif_transpose(image, in_place=True)
        return Picture(*_layers(image), stored_as)
    except Image.UnidentifiedImageError:
        reason = "not an image in a supported format" if content else "the file is empty"
        raise UnreadableImageError(reason) from None
    except (UnreadableImageError, MemoryError):
        raise
    except Exception as error:  # Pillow's plug-ins raise many kinds on damaged data.
        raise UnreadableImageError(str(error) or type(error).__name__) from error


def _layers(image: Image.Image) -> tuple[np.ndarray, np.ndarray | None]:
    if image.mode.startswith("I"):
        return np.asarray(image).clip(0, 65535).astype(np.uint16)[..., None], None
    alpha = None
    if image.has_transparency_data:
        alpha = np.asarray(image.convert("RGBA").getchannel("A"))
    grey = image.mode in ("1", "L", "LA")
    if profile := image.info.get("icc_profile"):
        image = ImageCms.profileToProfile(  # type: ignore[assignment]
            image if image.mode == "CMYK" else image.convert("L" if grey else "RGB"),
            io.BytesIO(profile),
            ImageCms.createProfile("sRGB"),
            outputMode="RGB",
        )
    mode = "L" if grey else "RGB"
    return np.atleast_3d(np.asarray(image if image.mode == mode else image.convert(mode))), alpha
