"""Keeps the pictures' descriptions on disk: for the join, and in the output for `--since`."""

import logging
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from patchspark.core.dedup.descriptions import METHOD, Describe
from patchspark.core.dedup.pictures import Pictures
from patchspark.core.keypoints.describe import DIMENSIONS
from patchspark.corpus.columns import id_prefixes, integers, numbers_in, take_rows
from patchspark.corpus.reader import storage_order
from patchspark.errors import InputError
from patchspark.scan.runner import Runner, megapixels
from patchspark.storage.location import Location
from patchspark.storage.output import checked, read_run

logger = logging.getLogger(__name__)

DESCRIPTIONS_FILE = "descriptions.parquet"
_VERSION = {b"patchspark.descriptions": str(METHOD).encode()}
_SCHEMA = pa.schema(
    [
        ("image_id", pa.string()),
        ("number", pa.int64()),
        ("outline", pa.binary()),
        ("keypoints", pa.binary()),
    ],
    _VERSION,
)
_BLOCK, _ROW_GROUP = 16_384, 2_048
"""How many descriptions the driver holds at a time, and how many the join is given."""


@dataclass(frozen=True)
class Descriptions:
    file: IO[bytes]
    outlines: np.ndarray
    """A row for each picture. That of one which cannot be decoded is zero, like a blank one's."""
    reused: int

    def tables(self) -> Iterator[pa.Table]:
        return _row_groups(pq.ParquetFile(self.file))

    def save(self, target: Location) -> None:
        self.file.seek(0)
        with target.create() as stream:
            shutil.copyfileobj(self.file, stream)


def earlier_descriptions(folder: Location) -> Location:
    if read_run(folder).get("verb") != "dedup":
        raise InputError(f"--since needs the output of `dedup`, which {folder} is not")
    return checked(folder, DESCRIPTIONS_FILE)


@contextmanager
def describe_all(
    runner: Runner, pictures: Pictures, earlier: Location | None
) -> Iterator[Descriptions]:
    """Describe the pictures that the `earlier` file lacks."""
    outlines, done = np.zeros((len(pictures), DIMENSIONS), np.int8), np.zeros(len(pictures), bool)
    with tempfile.TemporaryFile() as file:
        settings = {"compression": "none", "use_dictionary": False, "write_statistics": False}
        with pq.ParquetWriter(file, _SCHEMA, **settings) as writer:

            def add(table: pa.Table) -> None:
                if len(table):
                    numbers, stored = numbers_in(table["number"]), table["outline"].to_pylist()
                    outlines[numbers] = np.frombuffer(b"".join(stored), np.int8).reshape(
                        -1, DIMENSIONS
                    )
                    done[numbers] = True
                    writer.write_table(table, _ROW_GROUP)

            for table in _reused(earlier, pictures, done) if earlier else ():
                add(table)
            reused = int(done.sum())
            for table in _described(runner, pictures, np.flatnonzero(~done)):
                add(table)
        yield Descriptions(file, outlines, reused)


def _reused(earlier: Location, pictures: Pictures, done: np.ndarray) -> Iterator[pa.Table]:
    known = [(offset, _keys(each.catalog)) for offset, each in pictures.collections()]
    with earlier.open() as stream:
        stored = pq.ParquetFile(stream)
        if stored.schema_arrow.metadata != _VERSION:
            logger.warning(f"{earlier} is from another version, so every image is described anew.")
            return
        for table in _row_groups(stored):
            keys, rows = np.unique(_keys(table), return_index=True)
            for offset, wanted in known:
                places = np.searchsorted(wanted, keys).clip(0, len(wanted) - 1)
                new = (wanted[places] == keys) & ~done[offset + places]
                numbers = integers(offset + places[new])
                yield take_rows(table, rows[new]).set_column(1, "number", numbers)


def _described(runner: Runner, pictures: Pictures, numbers: np.ndarray) -> Iterator[pa.Table]:
    wanted = list(pictures.among(numbers))
    with runner.job("Describing", sum(megapixels(each, own) for _, each, own in wanted)):
        for offset, selection, own in wanted:
            order = storage_order(selection.catalog)
            order = order[np.isin(order, own)]
            for block in np.array_split(order, len(order) // _BLOCK + 1):
                part = None if len(block) == len(selection) else block
                if described := runner.fold(Describe(), selection, numbers=part):
                    own = np.array(sorted(described))
                    ids = take_rows(selection.catalog.select(["image_id"]), own)["image_id"]
                    parts = zip(*(described.pop(number) for number in own.tolist()), strict=True)
                    yield pa.table([ids, integers(offset + own), *map(_binary, parts)], _SCHEMA)


def _binary(values: tuple[bytes, ...]) -> pa.Array:
    """As `pa.array` would give, without its import of pandas."""
    ends = np.cumsum([0, *map(len, values)], dtype=np.int32)
    buffers = [None, pa.py_buffer(ends), pa.py_buffer(b"".join(values))]
    return pa.Array.from_buffers(pa.binary(), len(values), buffers)


def _keys(table: pa.Table) -> np.ndarray:
    return np.frombuffer(id_prefixes(table["image_id"], 32), "S32")


def _row_groups(file: pq.ParquetFile) -> Iterator[pa.Table]:
    return (file.read_row_group(group, use_threads=False) for group in range(file.num_row_groups))
