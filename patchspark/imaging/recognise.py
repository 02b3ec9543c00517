"""Tells images from the other files that share their folders."""

import posixpath
from collections.abc import Callable

from PIL import Image

from patchspark.imaging.decode import FORMATS

_HEAD_BYTES = 32


def is_image(name: str, read: Callable[[int], bytes]) -> bool:
    """Whether a file claims to be an image by its name or first bytes, which `read` gives."""
    if posixpath.basename(name).startswith("._") or "__MACOSX" in name.split("/"):
        return False
    if Image.registered_extensions().get(posixpath.splitext(name)[1].lower()) in FORMATS:
        return True
    head = read(_HEAD_BYTES)
    return any(accept and accept(head) for _, accept in map(Image.OPEN.__getitem__, FORMATS))
