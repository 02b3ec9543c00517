"""The one writer of data files. They count for nothing until a commit names them."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain

import pyarrow as pa
import pyarrow.parquet as pq

from patchspark.corpus.columns import no_rows, take_rows
from patchspark.corpus.files import Author, DataFile
from patchspark.corpus.reader import read_contents, storage_order
from patchspark.corpus.runs import runs_within
from patchspark.corpus.schema import CATALOG, DATA
from patchspark.errors import PatchsparkError
from patchspark.progress import Advance
from patchspark.storage.location import Location

FILE_BYTES = 256 * 2**20
ROW_GROUP_BYTES = 2 * 2**20
"""What reading one image costs at most, unless the image itself is larger."""

NewImage = tuple[dict, bytes]
"""The catalog's description of an image, and its bytes."""


@dataclass(frozen=True)
class Written:
    """Data files, and their rows of the catalog."""

    files: list[DataFile]
    catalog: pa.Table

    @classmethod
    def join(cls, parts: Iterable["Written"]) -> "Written":
        parts = list(parts)
        catalog = pa.concat_tables([no_rows(CATALOG), *(part.catalog for part in parts)])
        return cls([file for part in parts for file in part.files], catalog)

    def discard(self, corpus: Location) -> None:
        for file in self.files:
            (corpus / file.name).remove()


def write_images(corpus: Location, author: Author, images: Iterable[NewImage]) -> Written:
    """Stream images into new files, holding one row group at a time. A failure leaves no file."""
    groups, parts = runs_within(images, lambda image: len(image[1]), ROW_GROUP_BYTES), []
    try:
        with naming_write_failure(corpus):
            for first in groups:
                parts.append(_write_file(corpus / author.new_file_name(), chain([first], groups)))
    except BaseException:
        Written.join(parts).discard(corpus)
        raise
    return Written.join(parts)


@dataclass(frozen=True)
class Rewrite:
    """The task that copies stored images, checked, into new files."""

    corpus: Location
    author: Author

    def __call__(self, entries: pa.Table, advance: Advance) -> Written:
        def images() -> Iterator[NewImage]:
            for image in read_contents(self.corpus, take_rows(entries, storage_order(entries))):
                yield image
                advance(len(image[1]) / 1e6)

        return write_images(self.corpus, self.author, images())


@contextmanager
def naming_write_failure(folder: Location) -> Iterator[None]:
    """A full disk, say, as one line that also survives the way back from a Spark task."""
    try:
        yield
    except OSError as error:
        raise PatchsparkError(f"cannot write to {folder}: {error.strerror or error}") from error


def _write_file(file: Location, groups: Iterator[list[NewImage]]) -> Written:
    """Take row groups until the file is full."""
    catalog = []
    # Images are compressed already, and statistics would copy them into the footer.
    plain = {"compression": "none", "use_dictionary": False, "write_statistics": ["image_id"]}
    with file.create_durably() as stream:
        sink = pa.PythonFile(stream, "w")
        with pq.ParquetWriter(sink, DATA, **plain) as parquet:
            for number, group in enumerate(groups):
                rows = [
                    entry | {"file": file.name, "row_group": number, "row": row, "removed": False}
                    for row, (entry, _) in enumerate(group)
                ]
                catalog.append(pa.Table.from_pylist(rows, CATALOG))
                contents = pa.array([content for _, content in group], pa.binary())
                data = catalog[-1].append_column("content", contents).select(DATA.names)
                parquet.write_table(data.cast(DATA))
                if sink.tell() >= FILE_BYTES:
                    break
        size = sink.tell()
    table = pa.concat_tables(catalog).combine_chunks()
    return Written([DataFile(file.name, size, len(table))], table)
