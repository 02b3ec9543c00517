"""Training rows: a reduced copy of each image with its ratio, in Parquet files for petastorm."""

import io
import json
import logging
import math
from dataclasses import asdict, dataclass

import pyarrow as pa
import pyarrow.parquet as pq

from patchspark.core.aspect.views import working_copy
from patchspark.corpus.reader import ImageRecord, Partition
from patchspark.corpus.selection import Selection
from patchspark.engines.base import Engine
from patchspark.errors import PatchsparkError, UndecodableImageError
from patchspark.progress import Advance, some_names, track
from patchspark.storage.location import Location

logger = logging.getLogger(__name__)

ROWS_PER_GROUP = 8
"""Petastorm shards and shuffles whole row groups, so small ones mix and balance well."""

_ROWS_PER_FILE = 256
_MANIFEST = "rows.json"


@dataclass(frozen=True)
class RowFile:
    name: str
    group_sizes: list[int]


@dataclass(frozen=True)
class Rows:
    """A finished set of rows, with the columns `image_id`, `ratio` and `jpeg`."""

    folder: Location
    files: list[RowFile]

    @property
    def group_sizes(self) -> list[int]:
        return [size for file in self.files for size in file.group_sizes]

    def __len__(self) -> int:
        return sum(self.group_sizes)


def prepare_rows(engine: Engine, selection: Selection, folder: Location, label: str) -> Rows:
    """Write the rows, unless an interrupted run already has.

    The files follow from the selection alone, so training does not depend on the worker count.
    """
    manifest = folder / _MANIFEST
    if manifest.exists():
        return Rows(folder, [RowFile(**file) for file in json.loads(manifest.read_bytes())])
    partitions = selection.partitions(math.ceil(len(selection) / _ROWS_PER_FILE))
    with track(label, len(selection), "images") as advance:
        written = engine.map(_WriteRows(folder), partitions, advance)
    files = [file for file, _ in written if file]
    if skipped := [source for _, sources in written for source in sources]:
        if not files:
            raise PatchsparkError(f"no image can be decoded: {some_names(skipped)}")
        logger.warning(f"Skipped, as they cannot be decoded: {some_names(skipped)}")
    manifest.write_bytes(json.dumps([asdict(file) for file in files]).encode())
    return Rows(folder, files)


@dataclass(frozen=True)
class _WriteRows:
    folder: Location

    def __call__(self, partition: Partition, advance: Advance) -> tuple[RowFile | None, list[str]]:
        """The file, if it has any rows, and the sources of the images that cannot be decoded."""
        rows, skipped = [], []
        for image in partition.read():
            try:
                rows.append(_row(image))
            except UndecodableImageError:
                skipped.append(image.source)
            advance(1)
        return self._write(rows) if rows else None, skipped

    def _write(self, rows: list[dict[str, object]]) -> RowFile:
        # Ids are hashes, so this parts the neighbours from one album or one class.
        table = pa.Table.from_pylist(rows).sort_by("image_id")
        name = f"{table['image_id'][0]}.parquet"
        with (self.folder / name).create() as stream:
            pq.write_table(
                table,
                stream,
                row_group_size=ROWS_PER_GROUP,
                compression="none",
                use_dictionary=False,
                write_statistics=False,
            )
        starts = range(0, len(rows), ROWS_PER_GROUP)
        return RowFile(name, [min(ROWS_PER_GROUP, len(rows) - start) for start in starts])


def _row(image: ImageRecord) -> dict[str, object]:
    jpeg = io.BytesIO()
    working_copy(image.pixels()).save(jpeg, "JPEG", quality=95)
    return {
        "image_id": image.image_id,
        "ratio": image.width / image.height,
        "jpeg": jpeg.getvalue(),
    }
