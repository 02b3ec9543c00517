"""Everything that petastorm 0.12 needs in order to run on today's pyarrow and NumPy.

Petastorm is no longer maintained. It uses names that both libraries have since removed, and its
thread pool can end an epoch early without an error. The repairs are made inside petastorm's own
modules, so pyarrow and NumPy stay as they are for the rest of the process.
"""

import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from types import SimpleNamespace
from typing import IO, Any
from urllib.parse import quote, unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from fsspec import AbstractFileSystem


def read_shard(
    filesystem: AbstractFileSystem, paths: Sequence[str], *, shard: int, shards: int, seed: int
) -> Iterator[Any]:
    """Yield row groups `shard`, `shard + shards`, ... of the files, in a seeded order.

    Each is a named tuple of columns. There must be at least `shards` row groups.
    """
    reader = _batch_reader_factory()(
        # Petastorm wants URLs, and would cut an unquoted path at "#" or "?".
        [f"file://{quote(path)}" for path in paths],
        filesystem=filesystem,
        # One reading thread keeps the order repeatable. It only moves bytes; others decode them.
        reader_pool_type="thread",
        workers_count=1,
        results_queue_size=8,
        cur_shard=shard,
        shard_count=shards,
        shuffle_row_groups=True,
        seed=seed,
    )
    with reader:
        yield from reader


@dataclass(frozen=True)
class _Piece:
    """The removed `ParquetDatasetPiece`: a file, or one of its row groups."""

    path: str
    open_file_func: Callable[[str], IO[bytes]]
    row_group: int | None = None
    partition_keys: None = None

    def get_metadata(self) -> pq.FileMetaData:
        with self.open_file_func(self.path) as file:
            return pq.read_metadata(file)

    def read(self, columns: set[str], partitions: None) -> pa.Table:
        with self.open_file_func(self.path) as file:
            return pq.ParquetFile(file).read_row_group(self.row_group, columns=sorted(columns))


class _Dataset:
    """The removed legacy `ParquetDataset`, for a plain list of files."""

    metadata = common_metadata = partitions = None

    def __init__(self, paths: list[str], filesystem: AbstractFileSystem, **_unused: object):
        self.fs = filesystem
        self.pieces = [_Piece(unquote(path), filesystem.open) for path in paths]


@cache
def _batch_reader_factory() -> Callable[..., Any]:
    stand_ins: dict[str, Any] = {
        "pyarrow.hdfs": SimpleNamespace(HadoopFileSystem=type("HadoopFileSystem", (), {})),
        "pyarrow.filesystem": SimpleNamespace(LocalFileSystem=type("LocalFileSystem", (), {})),
    }
    sys.modules.update(stand_ins)
    try:
        with warnings.catch_warnings(action="ignore"):
            from petastorm import arrow_reader_worker, reader, unischema
            from petastorm.etl import dataset_metadata
    finally:
        for name in stand_ins:
            del sys.modules[name]

    legacy_parquet = SimpleNamespace(ParquetDataset=_Dataset, ParquetDatasetPiece=_Piece)
    reader.pq = arrow_reader_worker.pq = dataset_metadata.pq = legacy_parquet
    legacy_numpy = SimpleNamespace(**vars(np), unicode_=np.str_, string_=np.bytes_)
    unischema.np = arrow_reader_worker.np = legacy_numpy
    # The worker opens each file a second time for a handle that it never reads or closes.
    arrow_reader_worker.ParquetFile = lambda file: file.close()
    reader.ThreadPool = _without_early_end(reader.ThreadPool)
    factory: Callable[..., Any] = reader.make_batch_reader
    return factory


def _without_early_end(thread_pool: Any) -> type:
    from petastorm.workers_pool import EmptyResultError

    class PatientThreadPool(thread_pool):
        """The original checks "nothing is in flight" and then "nothing is left to hand out".

        Row groups handed out between the two checks are lost. Once everything has been handed
        out the counts can be trusted, so they are compared again.
        """

        def get_results(self) -> Any:
            while True:
                try:
                    return super().get_results()
                except EmptyResultError:
                    if self._ventilated_items == self._ventilated_items_processed:
                        raise

    return PatientThreadPool
