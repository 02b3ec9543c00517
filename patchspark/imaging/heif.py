"""The nclx box of HEIC and AVIF files, and the samples that Pillow would round to 8 bits."""

import io
import struct
from collections.abc import Iterator

import numpy as np
from PIL import Image

from patchspark.imaging.cicp import Cicp
from patchspark.imaging.deep import to_uint16

_Box = tuple[bytes, memoryview]


def nclx_of(image: Image.Image, content: bytes) -> Cicp | None:
    if image.format == "HEIF":
        nclx = image.info.get("nclx_profile")
        return Cicp(nclx["color_primaries"], nclx["transfer_characteristics"]) if nclx else None
    for kind, data in _primary_properties(content):
        if kind == b"colr" and data[:4] == b"nclx":
            return Cicp(*struct.unpack_from(">HH", data, 4))
    return None


def full_depth(image: Image.Image, content: bytes) -> np.ndarray | None:
    """As uint16 (height, width, 1 to 4), or None if 8 bits hold it."""
    if image.format == "HEIF" and image.info["bit_depth"] > 8:
        from pillow_heif import open_heif

        return np.atleast_3d(np.asarray(open_heif(io.BytesIO(content), convert_hdr_to_8bit=False)))
    # A grid's own properties do not tell the depth of its tiles, unless it has `pixi`.
    bits = next((data[5] for kind, data in _primary_properties(content) if kind == b"pixi"), 8)
    if image.format == "AVIF" and bits > 8 and getattr(image, "n_frames", 1) == 1:
        from imagecodecs import avif_decode

        return to_uint16(np.atleast_3d(avif_decode(content, numthreads=1)), bits)
    return None


def _primary_properties(content: bytes) -> list[_Box]:
    """Other items, such as a gain map and the HDR view that it makes, have colours of their own."""
    try:
        meta = dict(boxes(dict(boxes(memoryview(content)))[b"meta"][4:]))
        primary, tables = int.from_bytes(meta[b"pitm"][4:]), dict(boxes(meta[b"iprp"]))
        properties, links = list(boxes(tables[b"ipco"])), tables[b"ipma"]
        id_size, link_size, place = 4 if links[0] else 2, 1 + (links[3] & 1), 8
        while True:
            first = place + id_size + 1
            item, place = links[place : first - 1], first + links[first - 1] * link_size
            if int.from_bytes(item) == primary:
                starts, mask = range(first, place, link_size), (1 << 8 * link_size - 1) - 1
                numbers = (int.from_bytes(links[at : at + link_size]) & mask for at in starts)
                return [properties[number - 1] for number in numbers if number]
    except LookupError:
        return []


def boxes(data: memoryview) -> Iterator[_Box]:
    """The kind and the data of each box in a run of them."""
    while len(data) >= 8:
        size, start = int.from_bytes(data[:4]) or len(data), 8
        if size == 1:
            size, start = int.from_bytes(data[8:16]), 16
        yield bytes(data[4:8]), data[start:size]
        data = data[max(size, start) :]
