"""What a JPEG file's markers tell: how to check it cheaply, and whether its scans are whole."""

import random
import re
from collections.abc import Iterator

END = b"\xff\xd9"
OUTLINE_ROWS = 16

_SCAN = 0xDA
_FRAMES = {*range(0xC0, 0xD0)} - {0xC4, 0xC8, 0xCC}
_PROGRESSIVE_FRAMES = (0xC2, 0xCA)
_SEGMENTS = {*_FRAMES, _SCAN, 0xC4, 0xCC, 0xDB, 0xDD, 0xFE, *range(0xE0, 0xF0)}
# Inside a scan, FF 00 is a byte of data and FF D0 to FF D7 are restart markers.
_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")
_LIBJPEG_MAX_SIDE = 65_500


def outline(content: bytes) -> bytes | None:
    """The file without its scan data, a few rows high. None unless it runs to its end marker.

    libjpeg refuses a file for its header, its tables, an unexpected marker or a missing end.
    What lies between the markers of a scan it never refuses: any bits decode to some pixels. So
    if the outline decodes, which costs little more than a search for markers, the file does.
    """
    parts, is_whole = [content[:2]], False
    for code, start, end in _segments(content):
        segment = content[start - 4 : end]
        if code in _FRAMES and OUTLINE_ROWS < int.from_bytes(segment[5:7]) <= _LIBJPEG_MAX_SIDE:
            segment = segment[:5] + OUTLINE_ROWS.to_bytes(2) + segment[7:]
        parts.append(segment)
        is_whole = code == END[1]
    return b"".join(parts) if is_whole else None


def has_end(content: bytes) -> bool:
    return content.endswith(END) or any(code == END[1] for code, _, _ in _segments(content))


def through_last_scan(content: bytes) -> bytes | None:
    """The file up to where its last scan stops. None if that scan has not even begun."""
    missing: set[tuple[int, int]] = set()
    is_progressive = False
    for code, start, end in _segments(content):
        data = content[start:end]
        if code in _FRAMES:
            is_progressive = code in _PROGRESSIVE_FRAMES
            missing = {(component, n) for component in data[6::3] for n in range(64)}
        elif code == _SCAN and len(data) > 5:
            first, last, precision = data[-3:] if is_progressive else (0, 63, 0)
            if not precision & 0x0F:
                missing -= {(each, n) for each in data[1:-3:2] for n in range(first, last + 1)}
            if not missing:
                marker = _MARKER.search(content, end)
                scans = content[: marker.start() if marker else None]
                # The zeros of a download that stopped would decode, like any other bits.
                return scans[: len(scans.rstrip(b"\0")) + 2].rstrip(b"\xff")
    return None


def trailer(content: bytes) -> bytes:
    """What follows the end marker, such as a motion photo's clip."""
    return next((content[end:] for code, _, end in _segments(content) if code == END[1]), b"")


def noise() -> bytes:
    """Scan data that changes the picture if a decoder reads on into it, also past a restart."""
    bits = random.Random(0).randbytes(64).replace(b"\xff", b"")
    return b"".join(bits + bytes([0xFF, 0xD0 + number]) for number in range(8)) + bits


def _segments(content: bytes) -> Iterator[tuple[int, int, int]]:
    """Each marker's code, and the start and end of its data."""
    end = 2
    while (marker := _MARKER.search(content, end)) and marker[0][1] in _SEGMENTS:
        start = marker.end() + 2
        end = marker.end() + max(int.from_bytes(content[marker.end() : start]), 2)
        yield marker[0][1], start, end
    if marker and marker[0] == END:
        yield END[1], marker.end() + 2, marker.end()
