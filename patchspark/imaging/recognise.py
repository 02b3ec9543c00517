"""Tells images from the other files that share their folders."""

import posixpath
import re
from collections.abc import Callable

HEAD_BYTES = 32

RAW_EXTENSIONS = frozenset(
    {".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dng", ".erf", ".iiq", ".kdc", ".mrw", ".nef"}
    | {".nrw", ".orf", ".pef", ".raf", ".rw2", ".rwl", ".sr2", ".srf", ".srw", ".x3f"}
)
# RAW and JPEG XL cannot be read, but they are photos: they fail aloud instead of being ignored.
IMAGE_EXTENSIONS = RAW_EXTENSIONS | (
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".apng", ".webp", ".gif", ".bmp", ".tif"}
    | {".tiff", ".avif", ".heic", ".heif", ".hif", ".jp2", ".j2k", ".ppm", ".pgm", ".pbm", ".jxl"}
)

_SIGNATURES = {
    "RAW": rb"II\*\0....CR|IIR[OS]|MMOR|IIU\0|FUJIFILMCCD-RAW|....ftypcrx |II\x1a\0\0\0HEAPCCDR",
    "JPEG": rb"\xff\xd8\xff",
    "PNG": rb"\x89PNG\r\n\x1a\n",
    "WEBP": rb"RIFF....WEBP",
    "GIF": rb"GIF8[79]a",
    "BMP": rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0",
    "TIFF": rb"II[*+]\0|MM\0[*+]",
    "AVIF": rb"....ftyp(?:avi[fs]|m[is]f1(?:....){1,4}avi[fs])",
    "HEIF": rb"....ftyp(?:he[iv][cxms]|m[is]f1)",
    "JPEG2000": rb"\xff\x4f\xff\x51|\0\0\0\x0cjP  \r\n\x87\n",
    "PPM": rb"P[1-6]\s+(?:#|\d+\s+\d)",
}
_SIGNATURE = re.compile(
    b"|".join(b"(?P<%b>%b)" % (name.encode(), pattern) for name, pattern in _SIGNATURES.items()),
    re.DOTALL,
)


def format_of(content: bytes) -> str | None:
    """The format that the first `HEAD_BYTES` bytes announce, as Pillow names it, or "RAW"."""
    match = _SIGNATURE.match(content[:HEAD_BYTES])
    return match.lastgroup if match else None


def extension_of(name: str) -> str:
    return posixpath.splitext(name)[1].lower()


def is_litter(name: str) -> bool:
    """Whether this is one of the resource forks that macOS names after the real files."""
    return posixpath.basename(name).startswith("._") or "__MACOSX" in name.split("/")


def is_image(name: str, read: Callable[[int], bytes]) -> bool:
    """Whether a file claims to be an image by its name or first bytes, which `read` gives."""
    if is_litter(name):
        return False
    return extension_of(name) in IMAGE_EXTENSIONS or format_of(read(HEAD_BYTES)) is not None
