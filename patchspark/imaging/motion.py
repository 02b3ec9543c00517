"""The clip that a phone stores after the still picture of a motion photo."""

import re

from patchspark.imaging import jpeg

_POINTER = re.compile(rb"MicroVideo|MotionPhoto|Container:Directory")
_HEIF_CLIP = re.compile(rb"(?s)(?:....mpvd|\0\0\0\x01mpvd.{8})....ftyp")


def clip_of(content: bytes, format: str) -> bytes:
    """The end of the file, which the XMP or Samsung's index measures backward from its last byte.

    Those pointers therefore stay right when this follows another picture.
    """
    if format == "JPEG" and _POINTER.search(content):
        return jpeg.trailer(content)
    box = _HEIF_CLIP.search(content) if format in ("HEIF", "AVIF") else None
    return content[box.start() :] if box else b""
