"""Parquet files whose rows hold images, as Hugging Face and img2dataset write them."""

import json
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from patchspark.corpus.sources.items import Item
from patchspark.corpus.sources.metadata import fields_of, metadata_json
from patchspark.corpus.sources.secrets import without_secrets
from patchspark.errors import InputError
from patchspark.imaging.recognise import IMAGE_EXTENSIONS, format_of

SAMPLE_ROWS = 64
"""How many values of a binary column are looked at, to see whether it holds images."""
PAIR = pa.struct([("bytes", pa.large_binary()), ("path", pa.string())])
JSON_COLUMN = "__patchspark_metadata__"
"""Holds all the other fields of a row that was staged."""

_USUAL_COLUMNS = ("image", "img", "jpg", "jpeg", "png", "webp")
_NAME_COLUMNS = ("file_name", "filename", "path", "key", "__key__")
_BATCH_BYTES = 2**19
_LISTING_ROWS = 4096
_MAX_ROWS_A_BYTE = 1
"""Even a null costs time, and a run of millions of them takes a few bytes."""


def is_table(name: str) -> bool:
    return name.lower().endswith((".parquet", ".parq", ".pq"))


def image_column(
    source: str, schema: pa.Schema, wanted: str | None, values: Callable[[str], Iterable[Any]]
) -> str | None:
    """The column of images, if any. `values` gives a column's cells, where its name won't do."""
    columns = binary_columns(schema)
    if wanted:
        for column in sorted(columns, key=lambda name: name != wanted):
            if column.casefold() == wanted.casefold():
                return column
        raise InputError(f"{source} has no column of bytes called {wanted!r}: {described(schema)}")
    if len(columns) == 1 and columns[0].casefold() in _USUAL_COLUMNS:
        return columns[0]

    def holds_images(column: str) -> bool:
        return any(map(format_of, islice(filter(None, map(_bytes, values(column))), SAMPLE_ROWS)))

    columns = list(filter(holds_images, columns))
    if len(columns) > 1:
        names = ", ".join(map(repr, columns))
        raise InputError(f"{source} has images in {names}: choose with --image-column")
    return columns[0] if columns else None


def binary_columns(schema: pa.Schema) -> list[str]:
    return [field.name for field in schema if _is_binary(field.type) or _is_pair(field.type)]


def metadata_columns(schema: pa.Schema) -> list[str]:
    return [field.name for field in schema if not _holds_binary(field.type)]


class ImageTable:
    """A row's key is its row group and its place there."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._file = pq.ParquetFile(
            stream, buffer_size=2**16, pre_buffer=False, page_checksum_verification=True
        )
        self.schema = self._file.schema_arrow
        self._cells: Iterator[Any] = iter(())
        self._next = -1, 0

    def image_column(self, source: str, wanted: str | None) -> str | None:
        def values(column: str) -> Iterator[Any]:
            for group in range(self._file.num_row_groups):
                yield from self._group_cells(column, group)

        return image_column(source, self.schema, wanted, values)

    def rows(self, outer: Item, column: str) -> Iterator[Item]:
        """Reads all but the images."""
        count = self._file.metadata.num_rows
        if count > 100_000 + outer.size * _MAX_ROWS_A_BYTE:
            raise InputError(f"{count:,} rows in {outer.size:,} bytes cannot be images")
        others = metadata_columns(self.schema)
        kind = self.schema.field(column).type
        if _is_pair(kind) and kind.get_field_index("path") >= 0:
            others.append(f"{column}.path")
        extension = f".{column.lower()}" if f".{column.lower()}" in IMAGE_EXTENSIONS else ""
        above = self._folders_above(column, others)
        number = 0
        for group in range(self._file.num_row_groups):
            size = self._row_bytes(group)
            for row, fields in enumerate(self._records(group, others)):
                name = _path(fields, column).removeprefix(above)
                name = name or f"row-{number:0{len(str(count - 1))}}"
                name += extension * (not posixpath.splitext(name)[1])
                yield Item(
                    name=f"{outer.name}/{name}",
                    path=f"{outer.path}/{name}" if outer.path else name,
                    stamp=f"{outer.stamp}-{number:x}-{column}",
                    metadata=metadata_json(fields),
                    file=outer.file,
                    route=(group, row),
                    size=size,
                    lead=row * size,
                    column=column,
                )
                number += 1

    def read(self, column: str, group: int, row: int) -> bytes | None:
        """Quick for rows that are asked for in order."""
        next_group, next_row = self._next
        self._next = -1, 0  # Stays so after an error, which ends the cells.
        if group != next_group or row < next_row:
            self._cells, next_row = self._group_cells(column, group), 0
        for cell in islice(self._cells, row - next_row, None):
            self._next = group, row + 1
            return _bytes(cell)
        raise LookupError("the file has changed")

    def _folders_above(self, column: str, others: list[str]) -> str:
        """What the absolute paths tell only of the machine that wrote them.

        A file's own folder is never part of that: it is often its class, and a shard may hold one.
        """
        naming = [n for n in others if n in (f"{column}.path", JSON_COLUMN, *_NAME_COLUMNS)]
        groups = range(self._file.num_row_groups if naming else 0)
        paths = (_path(fields, column) for n in groups for fields in self._records(n, naming))
        outer = {posixpath.dirname(posixpath.dirname(path)) for path in paths if path[:1] == "/"}
        return posixpath.commonpath(list(outer) or ["/"]).rstrip("/") + "/"

    def _group_cells(self, column: str, group: int) -> Iterator[Any]:
        rows = max(_BATCH_BYTES // self._row_bytes(group), 1)
        for batch in self._file.iter_batches(min(rows, 256), [group], [column], use_threads=False):
            yield from batch.column(0)

    def _records(self, group: int, columns: list[str]) -> Iterator[dict[str, Any]]:
        if not columns:
            yield from ({} for _ in range(self._file.metadata.row_group(group).num_rows))
            return
        for batch in self._file.iter_batches(_LISTING_ROWS, [group], columns, use_threads=False):
            for fields in fields_of(batch):
                fields |= json.loads(fields.pop(JSON_COLUMN, "{}"))
                yield fields

    def _row_bytes(self, group: int) -> int:
        about = self._file.metadata.row_group(group)
        return int(about.total_byte_size // max(about.num_rows, 1) + 1)


def _path(fields: dict[str, Any], column: str) -> str:
    """The path that a row gives its image. It takes the image's column out of `fields`."""
    given = [(fields.pop(column, None) or {}).get("path"), *map(fields.get, _NAME_COLUMNS)]
    name = without_secrets(next((each for each in given if isinstance(each, str) and each), ""))
    if re.match(r"[A-Za-z]:\\", name):
        name = name[2:].replace("\\", "/")
    elif name.startswith("file:") or "://" in name:
        name = "/" + name.partition(":")[2].partition("::")[0].partition("?")[0]
    if name.startswith("/"):
        return posixpath.normpath("/" + name.lstrip("/"))
    return name.removeprefix("./")


def _bytes(cell: pa.Scalar) -> bytes | None:
    value = cell.as_py()
    return value["bytes"] if isinstance(value, dict) else value


def _is_binary(kind: pa.DataType) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return kind in (pa.binary(), pa.large_binary(), pa.binary_view())


def _is_pair(kind: pa.DataType) -> bool:
    """Hugging Face's `{bytes, path}`."""
    return pa.types.is_struct(kind) and any(f.name == "bytes" and _is_binary(f.type) for f in kind)


def _holds_binary(kind: pa.DataType) -> bool:
    inner = (kind.field(number).type for number in range(kind.num_fields))
    return _is_binary(kind) or any(map(_holds_binary, inner))


def described(schema: pa.Schema) -> str:
    columns = (f"{each.name!r} ({getattr(each.type, 'type_name', each.type)})" for each in schema)
    return "its columns are " + ", ".join(columns)
