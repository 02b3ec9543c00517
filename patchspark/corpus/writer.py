"""The one writer of data files. They count for nothing until a commit names them."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain

import pyarrow as pa
import pyarrow.parquet as pq

from patchspark.corpus.columns import no_rows, take_rows
from patchspark.corpus.files import Author, DataFile, marker_of
from patchspark.corpus.reader import open_data_file, read_contents, storage_order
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
                parts.append(_write_file(corpus / author.new_file_name(), first, groups))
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
        columns, ordered = self._columns(entries), take_rows(entries, storage_order(entries))

        def images() -> Iterator[NewImage]:
            for image in read_contents(self.corpus, ordered, columns):
                yield image
                advance(len(image[1]) / 1e6)

        return write_images(self.corpus, self.author, images())

    def _columns(self, entries: pa.Table) -> pa.Schema | None:
        """Ours and those that other writers added. None if the catalog tells all but the bytes."""
        names, added = entries["file"].unique().to_pylist(), []
        for name in names:
            with open_data_file(self.corpus / name) as parquet:
                theirs = (
                    column for column in parquet.schema_arrow if column.name not in DATA.names
                )
                added.append(pa.schema(column.with_nullable(True) for column in theirs))
        columns = pa.unify_schemas([DATA, *added], promote_options="permissive")
        return None if columns == DATA and not entries["image_id"].null_count else columns


@contextmanager
def naming_write_failure(folder: Location) -> Iterator[None]:
    """A full disk, say, as one line that also survives the way back from a Spark task."""
    try:
        yield
    except OSError as error:
        raise PatchsparkError(f"cannot write to {folder}: {error.strerror or error}") from error


def _write_file(file: Location, first: list[NewImage], rest: Iterator[list[NewImage]]) -> Written:
    """Take row groups until the file is full."""
    catalog, marker = [], file.parent / marker_of(file.name)
    columns = first[0][0]["stored"].schema if "stored" in first[0][0] else DATA
    # Images are compressed already, and statistics would copy them into the footer.
    plain = {"compression": "none", "use_dictionary": False, "write_statistics": ["image_id"]}
    try:
        with marker.create_durably():
            pass
        with file.create_durably() as stream:
            sink = pa.PythonFile(stream, "w")
            with pq.ParquetWriter(sink, columns, **plain) as parquet:
                for number, group in enumerate(chain([first], rest)):
                    place = {"file": file.name, "row_group": number, "removed": False}
                    rows = [entry | place | {"row": row} for row, (entry, _) in enumerate(group)]
                    catalog.append(pa.Table.from_pylist(rows, CATALOG))
                    parquet.write_table(_data(catalog[-1], group).cast(columns))
                    if sink.tell() >= FILE_BYTES:
                        break
            size = sink.tell()
    finally:
        marker.remove()
    table = pa.concat_tables(catalog).combine_chunks()
    return Written([DataFile(file.name, size, len(table))], table)


def _data(catalog: pa.Table, group: list[NewImage]) -> pa.Table:
    if "stored" not in group[0][0]:
        contents = pa.array([content for _, content in group], pa.binary())
        return catalog.append_column("content", contents).select(DATA.names)
    rows = pa.concat_tables(entry["stored"] for entry, _ in group).combine_chunks()
    for name in ("source", "metadata"):  # These change when an image loses its first name.
        rows = rows.set_column(DATA.get_field_index(name), name, catalog[name])
    return rows
