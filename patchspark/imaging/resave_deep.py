"""Writes 16-bit colour PNG and TIFF files, which Pillow would cut to 8 bits."""

import io
import struct
import zlib

import numpy as np
import tifffile

_PNG_COLOUR_TYPES = (0, 4, 2, 6)
"""For one to four channels."""
_PNG_HEADER_END, _PNG_END_BYTES = 33, 12
_FILTER_UP = 2
_TIFF_NOTES = ("Make", "Model", "DateTime", "Artist", "Copyright", "XMP")


def deep_png(template: bytes, samples: np.ndarray) -> bytes:
    """uint16 `samples`, with the metadata of `template`: a one-pixel file that Pillow wrote."""
    height, width, channels = samples.shape
    rows = samples.astype(">u2").reshape(height, -1).view(np.uint8)
    filtered = np.diff(rows, axis=0, prepend=np.uint8(0))
    data = zlib.compress(np.pad(filtered, ((0, 0), (1, 0)), constant_values=_FILTER_UP).data, 2)
    header = struct.pack(">IIBB3x", width, height, 16, _PNG_COLOUR_TYPES[channels - 1])
    metadata = template[_PNG_HEADER_END : template.rindex(b"IDAT") - 4]
    chunks = _chunk(b"IHDR", header), metadata, _chunk(b"IDAT", data)
    return b"".join([template[:8], *chunks, template[-_PNG_END_BYTES:]])


def _chunk(kind: bytes, data: bytes) -> bytes:
    return len(data).to_bytes(4) + kind + data + zlib.crc32(kind + data).to_bytes(4)


def deep_tiff(content: bytes, samples: np.ndarray, profile: bytes | None) -> bytes:
    """Upright `samples` as square pixels, with the main tags of the TIFF file `content`."""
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
            iccprofile=profile,
            resolution=(max(page.resolution),) * 2,
            resolutionunit=page.resolutionunit,
            description=page.description or None,
            metadata=None,
            extratags=notes,
        )
    return saved.getvalue()
