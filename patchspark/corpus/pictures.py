"""Knows a picture again after its tags have been edited."""

import hashlib
import re
from collections.abc import Iterator

import numpy as np

from patchspark.imaging.header import explaining_failure, open_image, readable_format
from patchspark.imaging.jxl import read_jxl

_MARKER = re.compile(rb"\xff+([^\x00\xff\xd0-\xd7])")
_MARKER_AFTER_SCAN = re.compile(rb"\xff[^\x00\xff\xd0-\xd7]")
_TURNED_WHEN_READ = ("TIFF", "HEIF", "AVIF", "JXL")
_SCAN, _END, _COMMENT, _APPLICATION = 0xDA, 0xD9, 0xFE, range(0xE0, 0xF0)


def picture_id(content: bytes) -> str:
    """A digest that is blind to EXIF, XMP, comments, colour profiles and the orientation tag.

    It is of a JPEG's coded data, which spares decoding it, and of any other format's samples.
    """
    with explaining_failure():
        format = readable_format(content)
        if format == "JPEG":
            return hashlib.sha256(b"".join(_coded_parts(content))).hexdigest()
        samples = _samples(content, format)
    if format not in _TURNED_WHEN_READ:
        return hashlib.sha256(samples.tobytes()).hexdigest()
    # These decoders apply the orientation themselves, so every turn must give the same digest.
    turns = [np.rot90(side, count) for side in (samples, samples[::-1]) for count in range(4)]
    return min(hashlib.sha256(turn.tobytes()).hexdigest() for turn in turns)


def _samples(content: bytes, format: str) -> np.ndarray:
    if format == "JXL":
        return read_jxl(content)[0]
    image = open_image(content, format)
    return np.asarray(image.convert("RGBA") if image.mode in ("P", "PA") else image)


def _coded_parts(content: bytes) -> Iterator[bytes]:
    """The tables, headers and scans of the first frame. What follows its end is left out too."""
    position = 2
    while (marker := _MARKER.search(content, position)) and (code := marker[1][0]) != _END:
        start = marker.end()
        position = start + int.from_bytes(content[start : start + 2])
        if code == _SCAN:
            following = _MARKER_AFTER_SCAN.search(content, position)
            position = following.start() if following else len(content)
        if code != _COMMENT and code not in _APPLICATION:
            yield content[start - 1 : position]
