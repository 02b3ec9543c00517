"""The one reader of stored images. It checks every image against its id."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from patchspark.corpus.columns import numbers_in
from patchspark.errors import DamagedCorpusError, UndecodableImageError
from patchspark.imaging.decode import decode
from patchspark.imaging.header import UnreadableImageError
from patchspark.storage.location import Location

_REMEDY = "restore it, or run `patchspark compact --drop-damaged` and ingest again"


@dataclass(frozen=True)
class ImageRecord:
    """One stored image."""

    number: int
    """Its row in the selection, which is in id order."""
    image_id: str
    source: str
    width: int
    height: int
    content: bytes

    def pixels(self) -> np.ndarray:
        try:
            return decode(self.content)
        except UnreadableImageError as error:
            raise UndecodableImageError(
                f"cannot decode {self.source} ({error}): --exclude it, or `patchspark remove` it"
            ) from None


@dataclass(frozen=True)
class Partition:
    """Where some images are stored: all that a task needs in order to read them."""

    corpus: Location
    entries: pa.Table
    """Rows of the catalog, with their `number`, in storage order."""

    @property
    def megapixels(self) -> float:
        return float(pixel_counts(self.entries).sum()) / 1e6

    def read(self) -> Iterator[ImageRecord]:
        """Yield each image, holding one row group at a time and reading no others."""
        described = ("number", "image_id", "source", "width", "height")
        for entry, content in read_contents(self.corpus, self.entries):
            yield ImageRecord(**{column: entry[column] for column in described}, content=content)


def pixel_counts(catalog: pa.Table) -> np.ndarray:
    return numbers_in(catalog["width"]).astype(np.int64) * numbers_in(catalog["height"])


def storage_order(catalog: pa.Table) -> np.ndarray:
    """The row numbers in an order that visits each file and row group once."""
    files = numbers_in(pc.index_in(catalog["file"], catalog["file"].unique()))
    return np.lexsort((numbers_in(catalog["row"]), numbers_in(catalog["row_group"]), files))


def read_contents(
    corpus: Location, entries: pa.Table, columns: pa.Schema | None = None
) -> Iterator[tuple[dict, bytes]]:
    """Each row of the catalog, as a dictionary, with its image's bytes.

    With `columns`, it also holds its row of the data file, as a table called `stored`.
    """
    if "item" in entries.column_names:
        from patchspark.corpus.folder import read_in_place

        yield from read_in_place(corpus, entries)
        return
    rows = (row for batch in entries.to_batches(1024) for row in batch.to_pylist())
    for name, wanted in groupby(rows, lambda entry: entry["file"]):
        yield from _read_file(corpus / name, wanted, columns)


@contextmanager
def _naming_damage(file: Location) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise DamagedCorpusError(
            f"{file} is missing: if `remove` or `compact` ran meanwhile, run this again;"
            " or else restore it, or run `patchspark repair`"
        ) from None
    except PermissionError:
        raise
    except (OSError, LookupError, TypeError, ValueError, pa.ArrowException) as error:
        raise DamagedCorpusError(f"{file} is damaged ({error}); {_REMEDY}") from error


@contextmanager
def open_data_file(file: Location) -> Iterator[pq.ParquetFile]:
    with _naming_damage(file), file.open() as stream:
        yield pq.ParquetFile(stream, pre_buffer=False, coerce_int96_timestamp_unit="us")


def _read_file(
    file: Location, entries: Iterable[dict], columns: pa.Schema | None
) -> Iterator[tuple[dict, bytes]]:
    with open_data_file(file) as parquet:
        for row_group, wanted in groupby(entries, lambda entry: entry["row_group"]):
            names = None if columns else ["content"]
            stored = parquet.read_row_group(row_group, names, use_threads=False)
            stored = _conformed(stored, columns) if columns else stored
            contents = stored["content"]
            for entry in wanted:
                content = contents[entry["row"]].as_py() or b""
                if entry["image_id"] not in (hashlib.sha256(content).hexdigest(), None):
                    raise ValueError(f"the bytes of {entry['source']} do not match their id")
                yield entry | {"stored": stored[entry["row"] :][:1]} if columns else entry, content


def _conformed(rows: pa.Table, columns: pa.Schema) -> pa.Table:
    for column in columns:
        if column.name not in rows.column_names:
            rows = rows.append_column(column, pa.nulls(len(rows), column.type))
    return rows.select(columns.names).cast(columns)
