"""Tells whether a baseline JPEG file will decode, without decoding its coefficients.

libjpeg refuses a file for its header, its tables, an unexpected marker or a missing end. What
lies between the markers of a Huffman scan it never refuses: any bits decode to some pixels. So
a file whose one scan runs cleanly to the end marker decodes exactly when it would without that
scan's data.
"""

import numpy as np

_BASELINE, _SCAN, _END, _FIRST_RESTART = 0xC0, 0xDA, 0xD9, 0xD0
_HEADER_MARKERS = {_BASELINE, 0xC4, 0xDB, 0xDD, 0xFE, *range(0xE0, 0xF0)}


def without_scan_data(content: bytes) -> bytes:
    """The headers and the end marker of a plain, whole file; any other file unchanged."""
    start = _scan_data_start(content)
    if start is None:
        return content
    data = np.frombuffer(content, np.uint8)[start:]
    codes = data[np.flatnonzero(data[:-1] == 0xFF) + 1]
    # Inside a scan, FF 00 is a byte of data and FF D0 to FF D7 are restart markers.
    markers = codes[(codes != 0) & (codes & 0xF8 != _FIRST_RESTART)]
    return content[:start] + b"\xff\xd9" if len(markers) and markers[0] == _END else content


def _scan_data_start(content: bytes) -> int | None:
    position = 2
    while len(head := content[position : position + 4]) == 4 and head[0] == 0xFF:
        position += 2 + int.from_bytes(head[2:])
        if head[1] not in _HEADER_MARKERS:
            return position if head[1] == _SCAN else None
    return None
