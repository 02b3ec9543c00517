"""Adds images to a corpus."""

import hashlib
import os
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable, Schema
from deltalake.transaction import AddAction

from patchspark.corpus.table import Corpus
from patchspark.engines.start import EngineLike
from patchspark.imaging.inputs import list_inputs
from patchspark.options.ingest import IngestOptions
from patchspark.storage.location import Location, PathLike

SCHEMA = pa.schema(
    [
        ("image_id", pa.string()),
        ("source", pa.string()),
        ("content", pa.binary()),
        ("format", pa.string()),
        ("width", pa.int32()),
        ("height", pa.int32()),
        ("bytes", pa.int64()),
        ("metadata", pa.string()),
    ]
)


@dataclass(frozen=True)
class IngestResult:
    summary: dict[str, Any]


def ingest(
    sources: PathLike | Sequence[PathLike],
    *,
    corpus: PathLike,
    options: IngestOptions = IngestOptions(),
    engine: EngineLike = None,
) -> IngestResult:
    """Add the images in `sources` to the corpus, which is made if it is not there."""
    images = list_inputs(
        [sources] if isinstance(sources, str | os.PathLike | Location) else sources
    )
    location = Location.of(corpus)
    location.make_folder()
    table = DeltaTable.create(location.uri, SCHEMA, mode="ignore")
    stored = Corpus.open(location)
    known = set(stored.catalog()["image_id"].to_pylist()) if stored.files else set()
    name, added = f"part-{uuid.uuid4().hex}.parquet", 0
    with (location / name).create() as stream, pq.ParquetWriter(stream, SCHEMA) as writer:
        for image in images:
            assert isinstance(image.origin, Location)
            content = image.origin.read_bytes()
            image_id = hashlib.sha256(content).hexdigest()
            if image_id not in known:
                known.add(image_id)
                picture = image.picture()
                height, width = picture.colour.shape[:2]
                row = (image_id, str(image.origin), content, picture.format, width, height)
                values = zip(SCHEMA.names, (*row, len(content), "{}"), strict=True)
                writer.write_table(pa.Table.from_pylist([dict(values)], SCHEMA))
                added += 1
    if added:
        size = location.filesystem.size((location / name).path)
        action = AddAction(name, size, {}, 0, True, f'{{"numRecords": {added}}}')
        table.create_write_transaction([action], "append", Schema.from_arrow(SCHEMA))
    return IngestResult({"added": added, "duplicates": len(images) - added, "failed": 0})
