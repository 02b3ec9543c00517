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
from patchspark.errors import DamagedCorpusError, PatchsparkError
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
            raise PatchsparkError(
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


def read_contents(corpus: Location, entries: pa.Table) -> Iterator[tuple[dict, bytes]]:
    """Each row of the catalog, as a dictionary, with its image's bytes."""
    if "item" in entries.column_names:
        from patchspark.corpus.folder import read_in_place

        yield from read_in_place(corpus, entries)
        return
    rows = (row for batch in entries.to_batches(1024) for row in batch.to_pylist())
    for name, wanted in groupby(rows, lambda entry: entry["file"]):
        with naming_damage(corpus / name):
            yield from _read_file(corpus / name, wanted)


@contextmanager
def naming_damage(file: Location) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise DamagedCorpusError(
            f"{file} is missing; if `remove` or `compact` ran meanwhile, run this again"
        ) from None
    except PermissionError:
        raise
    except (OSError, LookupError, TypeError, ValueError, pa.ArrowException) as error:
        raise DamagedCorpusError(f"{file} is damaged ({error}); {_REMEDY}") from error


def _read_file(file: Location, entries: Iterable[dict]) -> Iterator[tuple[dict, bytes]]:
    with file.open() as stream:
        parquet = pq.ParquetFile(stream, pre_buffer=False)
        for row_group, wanted in groupby(entries, lambda entry: entry["row_group"]):
            stored = parquet.read_row_group(row_group, ["content"], use_threads=False)["content"]
            for entry in wanted:
                content = stored[entry["row"]].as_py() or b""
                if hashlib.sha256(content).hexdigest() != entry["image_id"]:
                    raise ValueError(f"the bytes of {entry['source']} do not match their id")
                yield entry, content
