"""What a camera recorded of a shot, which tells two frames apart even if their pixels agree."""

from contextlib import suppress
from typing import NamedTuple

from PIL import ExifTags, Image

_SAME_SHUTTER = 1.15
"""Editors round a shutter time; the finest step of a bracket is a third of a stop, 1.26."""


class Exposure(NamedTuple):
    """Each field is empty or zero if the file does not say."""

    date: str = ""
    fraction: str = ""
    """The nanoseconds after the date's last second."""
    shutter: float = 0.0

    @classmethod
    def of(cls, header: Image.Image) -> "Exposure":
        # Asked for EXIF that it has not met, Pillow decodes a whole PNG in search of it.
        if "exif" in header.info or header.format == "TIFF":
            with suppress(Exception):  # A broken EXIF block says nothing.
                tags, names = header.getexif().get_ifd(ExifTags.IFD.Exif), ExifTags.Base
                date, fraction = (
                    "".join(filter(str.isdigit, str(tags.get(name, ""))))
                    for name in (names.DateTimeOriginal, names.SubsecTimeOriginal)
                )
                shutter = float(tags.get(names.ExposureTime, 0))
                fraction = fraction and fraction.ljust(9, "0")
                return cls(date if date.strip("0") else "", fraction, shutter)
        return cls()

    def is_other_than(self, other: "Exposure") -> bool:
        """Judged only by what both files say, since editors drop some of it."""
        if any(a and b and a != b for a, b in zip(self[:2], other[:2], strict=True)):
            return True
        short, long = sorted((self.shutter, other.shutter))
        return short > 0 and long > _SAME_SHUTTER * short
