"""The catalog and the names: small append-only tables, stored as a few checksummed segments."""

import hashlib
import uuid
from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq

from patchspark.corpus.columns import no_rows
from patchspark.corpus.log import damaged
from patchspark.storage.location import Location

INDEX_FOLDER = "_index"
_MERGE_AT = 4


@dataclass(frozen=True)
class Segment:
    name: str
    rows: int
    sha256: str


class SegmentStore:
    """Reads and writes the segments of one corpus. Segments never change, so it keeps them."""

    def __init__(self, corpus: Location) -> None:
        self._folder = corpus / INDEX_FOLDER
        self._loaded: dict[Segment, pa.Table] = {}

    def read(self, segments: Sequence[Segment], schema: pa.Schema) -> pa.Table:
        """Their rows, oldest first."""
        for segment in segments:
            if segment not in self._loaded:
                self._loaded[segment] = self._load(segment)
        tables = [no_rows(schema), *(self._loaded[each] for each in segments)]
        return pa.concat_tables(tables, promote_options="default")  # Format 1 has fewer columns.

    def append(self, segments: Sequence[Segment], rows: pa.Table, kind: str) -> tuple[Segment, ...]:
        """Write one segment: `rows`, after those of the latest segments if they are small.

        Merging neighbours of like size keeps the number of segments logarithmic.
        """
        if not len(rows):
            return tuple(segments)
        kept, count = len(segments), len(rows)
        while kept >= _MERGE_AT - 1 and segments[kept - _MERGE_AT + 1].rows < _MERGE_AT * count:
            count += sum(segment.rows for segment in segments[kept - _MERGE_AT + 1 : kept])
            kept -= _MERGE_AT - 1
        merged = pa.concat_tables([self.read(segments[kept:], rows.schema), rows])
        for segment in segments[kept:]:
            del self._loaded[segment]
        return (*segments[:kept], self._store(merged, kind))

    def discard(self, segment: Segment) -> None:
        """Delete a segment that no commit names."""
        (self._folder / segment.name).remove()

    def _store(self, rows: pa.Table, kind: str) -> Segment:
        buffer = pa.BufferOutputStream()
        repeating = ["format", "file", "status", "reason"]
        pq.write_table(rows, buffer, use_dictionary=repeating, write_statistics=False)
        content = buffer.getvalue()
        digest = hashlib.sha256(content).hexdigest()
        # With its checksum in its name, a segment can be trusted after its manifest is lost.
        name = f"{kind}-{uuid.uuid4().hex[:12]}-{digest}.parquet"
        with (self._folder / name).create_durably() as stream:
            stream.write(memoryview(content))
        return Segment(name, len(rows), digest)

    def _load(self, segment: Segment) -> pa.Table:
        file = self._folder / segment.name
        try:
            content = file.read_bytes()
        except FileNotFoundError:
            raise damaged(file, "missing") from None
        if hashlib.sha256(content).hexdigest() != segment.sha256:
            raise damaged(file)
        return pq.ParquetFile(pa.BufferReader(content)).read(use_threads=False)
