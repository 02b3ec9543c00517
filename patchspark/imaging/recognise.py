"""Tells images from the other files that share their folders."""

import posixpath
import re
from collections.abc import Callable

HEAD_BYTES = 32

RAW_EXTENSIONS = frozenset(
    {".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dng", ".erf", ".iiq", ".kdc", ".mrw", ".nef"}
    | {".nrw", ".orf", ".pef", ".raf", ".rw2", ".rwl", ".sr2", ".srf", ".srw", ".x3f"}
)
# RAW files cannot be read, but they are photos: they fail aloud instead of being ignored.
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
    "JXL": rb"\xff\x0a|\0\0\0\x0cJXL \r\n\x87\n",
    "PPM": rb"P[1-6]\s+(?:#|\d+\s+\d)",
}
_SIGNATURE = re.compile(
    b"|".join(b"(?P<%b>%b)" % (name.encode(), pattern) for name, pattern in _SIGNATURES.items()),
    re.DOTALL,
)

_SYSTEM_FOLDERS = {
    "macOS": r"__MACOSX|\.AppleDouble|\.Trash(es)?|\.Spotlight-V100|\.TemporaryItems"
    r"|\.DocumentRevisions-V100|\.fseventsd|Network Trash Folder",
    "Windows": r"\$RECYCLE\.BIN|RECYCLER|System Volume Information",
    "Linux and Android": r"\.Trash-\d+|\.thumbnails|\.cache/thumbnails|\.local/share/Trash"
    r"|\.dtrash|\.sh_thumbnails",
    "Synology": r"@eaDir|#recycle|#snapshot|@sharesnap|@SynoResource|@tmp",
    "QNAP": r"\.@__thumb|\.@__qini|@Recycle|@Recently-Snapshot|\.@upload_cache",
    "Other file servers": r"\.recycle|\.wdmc|\.snapshots?|\.zfs|\.webaxs|trashbox",
    "Sync and photo tools": r"\.stversions|\.dropbox\.cache|\.picasaoriginals|\.ipynb_checkpoints"
    r"|\.git|[^/]*\.lrdata|[^/]*\.photoslibrary/(resources|private)",
}
_LITTER = re.compile(
    rf"(^|/)(({'|'.join(_SYSTEM_FOLDERS.values())})/|(\._|\.trashed-\d+-)[^/]*$)", re.IGNORECASE
)


def format_of(content: bytes) -> str | None:
    """The format that the first `HEAD_BYTES` bytes announce, as Pillow names it, or "RAW"."""
    match = _SIGNATURE.match(content[:HEAD_BYTES])
    return match.lastgroup if match else None


def extension_of(name: str) -> str:
    return posixpath.splitext(name)[1].lower()


def is_litter(path: str) -> bool:
    """Whether a system keeps this beside the photos: a thumbnail, a fork, or what is in a bin.

    `path` starts below the folder that the user named, so that such a folder can be named.
    """
    return _LITTER.search(path) is not None


def is_image(name: str, read: Callable[[int], bytes]) -> bool:
    """Whether a file claims to be an image by its name or first bytes, which `read` gives."""
    if is_litter(name):
        return False
    return extension_of(name) in IMAGE_EXTENSIONS or format_of(read(HEAD_BYTES)) is not None
