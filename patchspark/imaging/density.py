"""A file's pixel density, which gives its print size and the shape of its pixels."""

from contextlib import suppress
from typing import Any, NamedTuple

from PIL import ExifTags, Image

from patchspark.imaging.header import (
    UnreadableImageError,
    explaining_failure,
    open_image,
    orientation_of,
    readable_format,
)

_MOST_UNEVEN = 4
"""A fax's pixels are twice as high as wide. Far beyond that, the numbers are a writer's junk."""
_EXIF_UNITS_IN_AN_INCH = {2: 1, 3: 2.54}


class Density(NamedTuple):
    """Pixels in a unit of length, along each axis."""

    across: float
    down: float
    per_inch: bool = True
    """If not, only the ratio of the two means anything."""


def density_of(image: Image.Image) -> Density | None:
    """Along the axes as they are stored. Where two records differ, an uneven one was meant."""
    info: dict[Any, Any] = image.info
    records = [
        (info.get("dpi"), True),
        (info.get("aspect") or info.get("jfif_density") or info.get("resolution"), False),
    ]
    if image.format == "TIFF" and ExifTags.Base.XResolution not in image.getexif():
        return None  # Pillow makes one up.
    if "exif" in info:
        records.insert(1, (_exif_dpi(image), True))
    found = []
    for pair, per_inch in records:
        with suppress(TypeError, ValueError, ZeroDivisionError):
            across, down = map(float, pair or ())
            if across > 0 and 1 / _MOST_UNEVEN <= across / down <= _MOST_UNEVEN:
                found.append(Density(across, down, per_inch))
    return max(found, key=lambda density: density.across != density.down, default=None)


def pixel_ratio(content: bytes) -> float:
    """The width over the height of one pixel of the upright picture."""
    image = header_of(content)
    density = density_of(image)
    if density is None or density.across == density.down:
        return 1.0
    ratio = density.down / density.across
    return 1 / ratio if orientation_of(image) > 4 else ratio


def header_of(content: bytes) -> Image.Image:
    """Pillow's view of a readable file's metadata. It is blank if Pillow cannot open the file."""
    with suppress(UnreadableImageError), explaining_failure():
        return open_image(content, readable_format(content))
    return Image.new("L", (1, 1))


def _exif_dpi(image: Image.Image) -> tuple[float, float] | None:
    with suppress(Exception):  # A broken EXIF block says nothing.
        exif, tags = image.getexif(), ExifTags.Base
        units = _EXIF_UNITS_IN_AN_INCH[exif.get(tags.ResolutionUnit, 2)]
        return exif[tags.XResolution] * units, exif[tags.YResolution] * units
    return None
