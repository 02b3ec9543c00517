"""Writes 16-bit colour PNG and TIFF files, which Pillow would cut to 8 bits."""

import io
import struct
import zlib
from collections.abc import Iterator

import numpy as np
import tifffile
from PIL import Image

from patchspark.imaging.decode import to_float
from patchspark.imaging.resize import resize

_PNG_SIGNATURE_BYTES = 8
_TIFF_NOTES = ("Make", "Model", "DateTime", "Artist", "Copyright", "XMP")


def resave_deep_colour(
    image: Image.Image, content: bytes, samples: np.ndarray, size: tuple[int, int]
) -> bytes:
    """`samples` are as Pillow loads them (a TIFF's are upright), and `size` is (width, height)."""
    resized = deep_resized(samples, size)
    return _png(content, resized) if image.format == "PNG" else deep_tiff(content, resized)


def deep_resized(samples: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return np.rint(to_float(resize(samples, size[1], size[0])) * 65535).astype(np.uint16)


def _png(content: bytes, samples: np.ndarray) -> bytes:
    """The same chunks, but for the size and the samples."""
    height, width = samples.shape[:2]
    rows = samples.astype(">u2").reshape(height, -1).view(np.uint8)
    unwritten = [zlib.compress(np.pad(rows, ((0, 0), (1, 0))).tobytes(), 3)]  # Filter 0: none.
    parts = [content[:_PNG_SIGNATURE_BYTES]]
    for kind, data in _chunks(content):
        if kind == b"IHDR":
            data = struct.pack(">II4sB", width, height, data[8:12], 0)
        elif kind == b"IDAT":
            if not unwritten:
                continue
            data = unwritten.pop()
        parts += [len(data).to_bytes(4), kind, data, zlib.crc32(kind + data).to_bytes(4)]
    return b"".join(parts)


def _chunks(content: bytes) -> Iterator[tuple[bytes, bytes]]:
    start, kind = _PNG_SIGNATURE_BYTES, b""
    while kind != b"IEND":
        length, kind = struct.unpack_from(">I4s", content, start)
        yield kind, content[start + 8 : start + 8 + length]
        start += length + 12


def deep_tiff(content: bytes, samples: np.ndarray, *, keep_profile: bool = True) -> bytes:
    with tifffile.TiffFile(io.BytesIO(content)) as tiff:
        page = tiff.pages.first
        notes = [page.tags[name].astuple() for name in _TIFF_NOTES if name in page.tags]
        saved = io.BytesIO()
        tifffile.imwrite(
            saved,
            samples if samples.shape[2] > 1 else samples[..., 0],
            photometric="rgb" if samples.shape[2] > 2 else "minisblack",
            extrasamples=["unassalpha"] if samples.shape[2] in (2, 4) else None,
            compression="zlib",
            iccprofile=page.iccprofile if keep_profile else None,
            resolution=page.resolution,
            resolutionunit=page.resolutionunit,
            description=page.description or None,
            metadata=None,
            extratags=notes,
        )
    return saved.getvalue()
