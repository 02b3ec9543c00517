"""The one reader of stored images. It checks every image against its id."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from patchspark.errors import DamagedCorpusError
from patchspark.imaging.decode import decode
from patchspark.storage.location import Location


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
        return decode(self.content)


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
        for name, entries in groupby(self.entries.to_pylist(), lambda entry: entry["file"]):
            file = self.corpus / name
            try:
                yield from _read_file(file, list(entries))
            except (OSError, IndexError, KeyError, pa.ArrowException) as error:
                raise DamagedCorpusError(f"{file} is missing or damaged: {error}") from error


def pixel_counts(catalog: pa.Table) -> np.ndarray:
    return catalog["width"].to_numpy().astype(np.int64) * catalog["height"].to_numpy()


def _read_file(file: Location, entries: list[dict]) -> Iterator[ImageRecord]:
    with file.open() as stream:
        parquet = pq.ParquetFile(stream)
        for row_group, wanted in groupby(entries, lambda entry: entry["row_group"]):
            stored = parquet.read_row_group(row_group, ["content"], use_threads=False)["content"]
            for entry in wanted:
                content = stored[entry["row"]].as_py() or b""
                if hashlib.sha256(content).hexdigest() != entry["image_id"]:
                    raise DamagedCorpusError(
                        f"{file} is damaged: the bytes of {entry['source']} do not match their id"
                    )
                described = ("number", "image_id", "source", "width", "height")
                yield ImageRecord(*(entry[column] for column in described), content)
