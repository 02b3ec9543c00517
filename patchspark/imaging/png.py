"""Passes over a PNG file's damaged optional chunks, as libpng does and Pillow does not."""

import zlib
from collections.abc import Iterator

from patchspark.imaging.cicp import Cicp

_SIGNATURE_BYTES = 8
_MAX_TEXT_BYTES = 48 * 2**20
"""Of all chunks together, unpacked. Editors leave megabytes of history in a PNG's XMP."""
_LENGTHS = {b"gAMA": 4, b"cHRM": 32, b"sRGB": 1, b"pHYs": 9, b"acTL": 8, b"fcTL": 26}
_PILLOWS_KEYWORDS = (b"icc_profile\0", b"interlace\0", b"transparency\0", b"bbox\0")
"""Pillow files text under its keyword, where these would pass for facts about the image."""
_CLEAR_COLOUR_LENGTHS = {b"\0": 2, b"\2": 6}
"""Of a tRNS chunk, by the colour type."""


def sound_png(content: bytes) -> tuple[bytes, bytes | None]:
    """The file with only its sound chunks, and apart from it the ICC profile.

    Text is unpacked here, because Pillow refuses the whole file for more than a megabyte of it.
    """
    lengths = _LENGTHS | {b"tRNS": _CLEAR_COLOUR_LENGTHS.get(content[25:26], 0)}
    kept: list[bytes | memoryview] = [content[:_SIGNATURE_BYTES]]
    profile, room = None, _MAX_TEXT_BYTES
    for kind, chunk in _chunks(content):
        data = chunk[8:-4]
        if not kind[:1].islower() or kind == b"fdAT":
            kept.append(chunk)
        elif not _is_intact(chunk) or len(data) != (lengths.get(kind) or len(data)):
            continue
        elif kind not in (b"iCCP", b"tEXt", b"zTXt", b"iTXt"):
            kept.append(chunk)
        elif room > 0:
            head, text, is_whole = _unpacked(kind, bytes(data), room)
            room -= len(text)
            if is_whole and kind == b"iCCP":
                profile = text
            elif is_whole and room > 0 and not (head or text).startswith(_PILLOWS_KEYWORDS):
                kept.append(_chunk(b"tEXt" if kind == b"zTXt" else kind, head + text))
    return b"".join(kept), profile


def cicp_of(content: bytes) -> Cicp | None:
    """The colour space that a cICP chunk gives, as in HDR screenshots."""
    for kind, chunk in _chunks(content):
        if kind == b"cICP" and len(chunk) == 16 and _is_intact(chunk):
            return Cicp(*chunk[8:10])
        if kind == b"IDAT":
            break
    return None


def _is_intact(chunk: memoryview) -> bool:
    return zlib.crc32(chunk[4:-4]).to_bytes(4) == chunk[-4:]


def _chunks(content: bytes) -> Iterator[tuple[bytes, memoryview]]:
    start = _SIGNATURE_BYTES
    while len(kind := content[start + 4 : start + 8]) == 4:
        end = start + 12 + int.from_bytes(content[start : start + 4])
        yield kind, memoryview(content)[start:end]
        if kind == b"IEND" or not kind.isalpha():
            return
        start = end


def _unpacked(kind: bytes, data: bytes, room: int) -> tuple[bytes, bytes, bool]:
    """What an uncompressed chunk has before its text, the text, and whether that is all of it."""
    keyword, _, rest = data.partition(b"\0")
    if kind == b"tEXt" or (kind == b"iTXt" and rest[:1] == b"\0"):
        return b"", data, True
    head, packed = keyword + b"\0", rest[1:]
    if kind == b"iTXt":
        *labels, packed = rest[2:].split(b"\0", 2)
        head += b"\0".join([b"\0", *labels, b""])
    inflater = zlib.decompressobj()
    try:
        return head, inflater.decompress(packed, room), inflater.eof
    except zlib.error:
        return head, b"", False


def _chunk(kind: bytes, data: bytes) -> bytes:
    return len(data).to_bytes(4) + kind + data + zlib.crc32(kind + data).to_bytes(4)
