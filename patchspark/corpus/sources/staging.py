"""Writes a table of this program, or of its Spark session, where the tasks can read it.

So a frame is computed once, and then taken in as any Parquet file is.
"""

import hashlib
import os
import re
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from patchspark.corpus.files import ABANDONED_SECONDS
from patchspark.corpus.runs import runs_within
from patchspark.corpus.sources.items import Item
from patchspark.corpus.sources.metadata import fields_of, metadata_json
from patchspark.corpus.sources.tables import JSON_COLUMN, PAIR, SAMPLE_ROWS, metadata_columns
from patchspark.imaging.recognise import HEAD_BYTES
from patchspark.storage.location import Location

STAGING_FOLDER = "_staging"
_GROUP_BYTES = 2**22

_Part = tuple[str, int, str]
"""A staged file's name, size and digest."""


@dataclass(frozen=True)
class LocalFrame:
    label: str
    table: pa.Table
    session = None

    @property
    def schema(self) -> pa.Schema:
        return self.table.schema

    def values(self, column: str) -> Iterable[Any]:
        return self.table[column]

    def records(self) -> Iterator[dict[str, Any]]:
        return chain.from_iterable(map(fields_of, self.table.to_batches(1024)))

    def write(self, folder: Location, column: str) -> list[_Part]:
        """The other columns go as JSON, since Parquet cannot hold every type that Arrow has."""
        others = metadata_columns(self.schema)

        def packed(batch: pa.RecordBatch) -> pa.RecordBatch:
            notes = pa.array(map(metadata_json, fields_of(batch.select(others))), pa.large_string())
            return batch.select([column]).append_column(JSON_COLUMN, notes)

        return list(_write(folder, map(packed, self.table.to_batches(4096))))


@dataclass(frozen=True)
class SparkFrame:
    frame: Any
    label = "table"

    @property
    def session(self) -> Any:
        return self.frame.sparkSession

    @property
    def schema(self) -> pa.Schema:
        """Enough of it to find the images. Spark's own ways to Arrow need pandas."""

        def arrow_type(kind: str) -> pa.DataType:
            if re.fullmatch(r"struct<([^<]*,)?bytes:binary(,[^<]*)?>", kind):
                return PAIR
            return pa.binary() if kind == "binary" else pa.opaque(pa.null(), kind, "Spark")

        return pa.schema((name, arrow_type(kind)) for name, kind in self.frame.dtypes)

    def values(self, column: str) -> Iterable[Any]:
        """Only their first bytes come to the driver."""
        cells = "`{}`".format(column.replace("`", "``"))
        cells += ".bytes" * (self.schema.field(column).type == PAIR)
        heads = self.frame.selectExpr(f"substring({cells}, 1, {HEAD_BYTES})").dropna()
        return [pa.scalar(bytes(head)) for (head,) in heads.take(SAMPLE_ROWS)]

    def records(self) -> Iterator[dict[str, Any]]:
        return (row.asDict(recursive=True) for row in self.frame.toLocalIterator())

    def write(self, folder: Location, column: str) -> list[_Part]:
        """On the executors. Only the names of their files come back."""
        return list(self.frame.rdd.mapPartitions(partial(_write_rows, folder, column)).collect())


Frame = LocalFrame | SparkFrame


@contextmanager
def staged(frame: Frame, column: str, corpus: Location) -> Iterator[list[Item]]:
    """The frame as files, for the block. Equal frames give equal names."""
    for earlier in (corpus / STAGING_FOLDER).children():
        started = earlier.name.partition("-")[0]
        if started.isdigit() and int(started) < time.time() - ABANDONED_SECONDS:
            earlier.remove()
    folder = corpus / STAGING_FOLDER / f"{time.time():.0f}-{uuid.uuid4().hex}"
    try:
        parts = frame.write(folder, column)
        whole = hashlib.sha256("".join(digest for _, _, digest in parts).encode()).hexdigest()
        yield [
            Item(
                name=f"{frame.label}-{whole[:8]}" + f"/part-{number}" * (len(parts) > 1),
                stamp=digest[:16],
                file=os.fsencode(str(folder / name)),
                size=size,
                column=column,
            )
            for number, (name, size, digest) in enumerate(parts)
        ]
    finally:
        folder.remove()


def _write_rows(folder: Location, column: str, rows: Iterable[Any]) -> Iterator[_Part]:
    def record(row: Any) -> dict[str, Any]:
        fields = row.asDict(recursive=True)
        image = fields.pop(column)
        image = image if isinstance(image, dict) else {"bytes": image}
        return {column: image, JSON_COLUMN: metadata_json(fields)}

    def size(record: dict[str, Any]) -> int:
        return len(record[column]["bytes"] or b"") + len(record[JSON_COLUMN])

    schema = pa.schema({column: PAIR, JSON_COLUMN: pa.large_string()})
    groups = runs_within(map(record, rows), size, _GROUP_BYTES)
    return _write(folder, (pa.RecordBatch.from_pylist(group, schema) for group in groups))


def _write(folder: Location, batches: Iterable[pa.RecordBatch]) -> Iterator[_Part]:
    """One file, unless there are no rows."""
    batches = filter(len, batches)
    if (first := next(batches, None)) is None:
        return
    file = folder / f"{uuid.uuid4().hex}.parquet"
    plain = {"compression": "none", "use_dictionary": False, "write_statistics": False}
    with file.create() as stream:
        sink = _Digesting(stream)
        with pq.ParquetWriter(sink, first.schema, **plain) as writer:
            for batch in chain([first], batches):
                writer.write_batch(batch, max(len(batch) * _GROUP_BYTES // (batch.nbytes + 1), 1))
    yield file.name, sink.size, sink.digest.hexdigest()


class _Digesting:
    closed = False

    def __init__(self, stream: Any) -> None:
        self._stream, self.size, self.digest = stream, 0, hashlib.sha256()

    def write(self, data: bytes) -> None:
        self._stream.write(data)
        self.size += len(data)
        self.digest.update(data)
