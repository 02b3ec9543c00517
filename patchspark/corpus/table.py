"""One version of a corpus, as its Delta log describes it."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable

from patchspark.corpus.selection import Selection
from patchspark.errors import InputError
from patchspark.options.subset import Subset
from patchspark.storage.location import Location, PathLike


@dataclass(frozen=True)
class Corpus:
    location: Location
    version: int
    files: list[str]

    @classmethod
    def open(cls, uri: PathLike, version: int | None = None) -> "Corpus":
        location = Location.of(uri)
        if not (location / "_delta_log").is_folder():
            raise InputError(f"there is no corpus at {location}: make one with `patchspark ingest`")
        table = DeltaTable(location.uri, version=version)
        paths = pa.table(table.get_add_actions())["path"].to_pylist()
        return cls(location, table.version(), [unquote(path) for path in paths])

    def catalog(self) -> pa.Table:
        """Every column but the bytes, and where the bytes are, in id order."""
        return pa.concat_tables(map(self._describe, self.files)).sort_by("image_id")

    def _describe(self, name: str) -> pa.Table:
        with (self.location / name).open() as stream:
            parquet = pq.ParquetFile(stream)
            table = parquet.read([c for c in parquet.schema_arrow.names if c != "content"])
        sizes = [parquet.metadata.row_group(i).num_rows for i in range(parquet.num_row_groups)]
        table = table.append_column("file", pa.repeat(name, len(table)))
        table = table.append_column("row_group", pa.array(np.repeat(range(len(sizes)), sizes)))
        return table.append_column("row", pa.array(np.concatenate([np.arange(n) for n in sizes])))


def _matches(name: str, globs: tuple[str, ...]) -> bool:
    return any(fnmatchcase(name, glob) or fnmatchcase(name, f"*/{glob}") for glob in globs)


def select(uri: PathLike, subset: Subset) -> Selection:
    """The images of the corpus at `uri` that `subset` names. An empty choice is refused."""
    corpus = Corpus.open(uri, subset.corpus_version)
    selection = Selection(corpus.location, corpus.version, corpus.catalog())
    sources = selection.catalog["source"].to_pylist()
    wanted = [
        (not subset.include or _matches(name, subset.include))
        and not _matches(name, subset.exclude)
        for name in sources
    ]
    if not any(wanted):
        raise InputError("no image of the corpus matches --include and --exclude")
    selection = selection.take(np.flatnonzero(wanted))
    if subset.images is not None:
        selection = selection.take(selection.shuffled(subset.seed)[: subset.images])
    return selection
