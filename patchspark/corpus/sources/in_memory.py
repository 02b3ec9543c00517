"""Sources that are Python objects: tables, data frames, arrays, PIL images and bytes."""

import io
import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from PIL import Image

from patchspark.corpus.sources.staging import Frame, LocalFrame, SparkFrame
from patchspark.corpus.sources.tables import PAIR
from patchspark.errors import InputError
from patchspark.imaging.decode import Picture, read_picture
from patchspark.imaging.encode import encode_png
from patchspark.imaging.header import UnreadableImageError
from patchspark.imaging.inputs import InputImage, list_inputs
from patchspark.imaging.recognise import extension_of, format_of
from patchspark.storage.location import Location

_BATCH_IMAGES = 256


def sort_sources(sources: object) -> tuple[list[Location], list[Frame]]:
    """Paths, and tables. All the loose images make one table."""
    paths, frames, images = [], [], []
    for source in _flattened(sources):
        if isinstance(source, Location):
            paths.append(source)
        elif isinstance(source, np.ndarray | Image.Image | bytes):
            images.append(source)
        else:
            frames.append(_frame(source))
    if images:
        frames.append(LocalFrame("images", pa.table({"image": _encoded(images, named=True)})))
    return paths, frames


def _flattened(source: Any) -> Iterator[Any]:
    if isinstance(source, str | os.PathLike | Location):
        yield Location.of(source)
    elif isinstance(source, bytearray | memoryview):  # As Spark gives a binary cell.
        yield bytes(source)
    elif isinstance(source, np.ndarray) and source.dtype.kind not in "OU":
        yield from source if source.ndim == 4 else [source]
    elif isinstance(source, Image.Image | bytes) or _is_frame(source):
        yield source
    elif isinstance(source, Iterable) and not isinstance(source, dict) and _is_flat(source):
        for each in source:
            yield from _flattened(each)
    else:
        raise InputError(
            "a source is a path, an Arrow, pandas or Spark table, a NumPy array, a PIL image or"
            f" an image file's bytes, not {type(source).__name__}"
        )


def _is_flat(source: Any) -> bool:
    return getattr(source, "ndim", 1) == 1


def _is_frame(source: Any) -> bool:
    """Known by their methods, so that neither pandas nor PySpark need be imported."""
    kind = type(source)
    is_arrow = hasattr(kind, "__arrow_c_stream__") and _has_columns(kind)
    return is_arrow or hasattr(kind, "sparkSession")


def _has_columns(kind: type) -> bool:
    return any(hasattr(kind, name) for name in ("schema", "columns"))


def _frame(source: Any) -> Frame:
    if hasattr(type(source), "sparkSession"):
        return SparkFrame(source)
    table = _from_pandas(source) if hasattr(source, "iloc") else pa.table(source)
    if not len(table):
        raise InputError("the table has no rows")
    return LocalFrame("table", table)


def _from_pandas(frame: Any) -> pa.Table:
    """Column by column, since a cell may hold an image, or a column mixed types."""
    if any(name is not None and name not in frame for name in frame.index.names):
        frame = frame.reset_index()
    return pa.table({str(name): _column(cells) for name, cells in frame.items()})


def _column(cells: Any) -> pa.Array | pa.ChunkedArray:
    if cells.dtype == object and any(map(_is_image, cells)):
        return _encoded([cell if _is_image(cell) else None for cell in cells], named=False)
    try:
        return pa.array(cells, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        return pa.array(cells.astype("string"), from_pandas=True)


def _is_image(cell: object) -> bool:
    """Other arrays in a table are boxes, masks' runs or embeddings."""
    is_pixels = isinstance(cell, np.ndarray) and (
        cell.ndim == 3 or (cell.ndim == 2 and cell.dtype == np.uint8)
    )
    return is_pixels or isinstance(cell, Image.Image | bytes)


def _encoded(images: Sequence[Any], *, named: bool) -> pa.ChunkedArray:
    digits = len(str(len(images) - 1))

    def pair(number: int) -> dict[str, Any]:
        image = images[number]
        path = os.path.basename(os.fsdecode(getattr(image, "filename", ""))) or None
        content = _file_of(image, f"image {number}")
        is_now_png = path and format_of(content or b"") == "PNG" and extension_of(path) != ".png"
        path = f"{path}.png" if is_now_png else path or (f"{number:0{digits}}" if named else None)
        return {"bytes": content, "path": path}

    # Two threads must not load one PIL image, which a list may hold twice.
    has_repeats = len(set(map(id, images))) < len(images)
    with ThreadPoolExecutor(1 if has_repeats else min(os.cpu_count() or 1, 8)) as pool:
        numbers, batches = iter(range(len(images))), []
        while batch := list(pool.map(pair, islice(numbers, _BATCH_IMAGES))):
            batches.append(pa.array(batch, PAIR))
    return pa.chunked_array(batches, PAIR)


def _file_of(image: np.ndarray | Image.Image | bytes | None, label: str) -> bytes | None:
    if isinstance(image, np.ndarray):
        return encode_png(InputImage(label, label, image).picture())
    if not isinstance(image, Image.Image):
        return image
    original = _original(image)
    picture = list_inputs(image)[0].picture()
    return original if original and _shows(original, picture) else encode_png(picture)


def _original(image: Image.Image) -> bytes | None:
    """The file that an image was opened from, if it can still be had."""
    if isinstance(stream := getattr(image, "fp", None), io.BytesIO) and not stream.closed:
        return stream.getvalue()
    with suppress(OSError, AttributeError):
        return Path(os.fsdecode(image.filename)).read_bytes()  # type: ignore[attr-defined]
    return None


def _shows(content: bytes, picture: Picture) -> bool:
    """The image may have been changed in place since it was opened, or its file may have."""
    with suppress(UnreadableImageError):
        return np.array_equal(read_picture(content).on_white(), picture.on_white())
    return False
