"""One version of a corpus, and the choice of images from it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from patchspark.corpus.columns import last_row_of_each_id, no_rows, take_rows
from patchspark.corpus.globs import matches
from patchspark.corpus.index import Index
from patchspark.corpus.log import Commit, Manifest, read_commit, versions
from patchspark.corpus.names import image_names
from patchspark.corpus.schema import CATALOG, NAMES
from patchspark.errors import InputError
from patchspark.storage.location import Location, PathLike


@dataclass(frozen=True)
class Snapshot:
    location: Location
    version: int
    manifest: Manifest
    index: Index = field(repr=False, compare=False)
    is_indexed: bool = True
    """False if another tool made this version: `manifest` is then of an earlier one."""

    @classmethod
    def open(cls, uri: PathLike, version: int | None = None) -> "Snapshot":
        """The latest version, or an earlier one whose files are all still there."""
        location = Location.of(uri)
        known = versions(location)
        if not known and is_plain_folder(location):
            raise InputError(f"{location} is a plain folder, which patchspark never changes")
        if not known:
            raise InputError(f"there is no corpus at {location}: make one with `patchspark ingest`")
        if version is None or version == known[-1]:
            return cls._at(location, known, Index(location))
        if version not in known:
            raise InputError(f"{location} has no version {version}: its latest is {known[-1]}")
        corpus = cls._at(location, known[: known.index(version) + 1], Index(location))
        if gone := corpus.files.difference(location.names()):
            raise InputError(
                f"version {version} of {location} can no longer be read, because `remove` or"
                f" `compact` has deleted its file {min(gone)}: use a later version"
            )
        return corpus

    @classmethod
    def _at(cls, location: Location, known: list[int], index: Index) -> "Snapshot":
        for version in reversed(known):
            if manifest := read_commit(location, version).manifest:
                return cls(location, known[-1], manifest, index, version == known[-1])
        return cls(location, known[-1], Manifest(), index, is_indexed=False)

    def latest(self) -> "Snapshot":
        return self._at(self.location, versions(self.location), self.index)

    def history(self, count: int) -> list[Commit]:
        """The last commits up to this version, newest first."""
        earlier = [version for version in versions(self.location) if version <= self.version]
        return [read_commit(self.location, version) for version in earlier[::-1][:count]]

    @cached_property
    def catalog(self) -> pa.Table:
        """The stored images in id order: every column but the bytes, and where those are."""
        return _stored(self._catalog_rows())

    @cached_property
    def files(self) -> frozenset[str]:
        return frozenset(self.standing()["file"].unique().drop_null().to_pylist())

    @cached_property
    def unindexed(self) -> pa.Table:
        """Catalog rows for what other tools have done since our last commit."""
        if self.is_indexed:
            return no_rows(CATALOG)
        from patchspark.corpus.foreign import catalog_updates

        stored = _stored(self.index.read(self.manifest.catalog, CATALOG))
        return catalog_updates(self.location, self.version, stored)

    def names(self) -> pa.Table:
        return self.index.read(self.manifest.names, NAMES)

    def standing(self, ids: pa.Array | pa.ChunkedArray | None = None) -> pa.Table:
        """`image_id`, `file` and `removed` of the images, stored or not, that were ever added."""
        rows = self._catalog_rows().select(["image_id", "file", "removed"])
        if ids is not None:
            rows = rows.filter(pc.is_in(rows["image_id"], ids))
        return take_rows(rows, last_row_of_each_id(rows["image_id"]))

    def rows(self, ids: Collection[str] | pa.Array) -> pa.Table:
        """The catalog's rows for those of the ids that are stored."""
        return self.catalog.filter(pc.is_in(self.catalog["image_id"], pa.array(ids, pa.string())))

    def ids_named(self, globs: Sequence[str]) -> pa.ChunkedArray:
        """The ids, stored or not, that have a name that matches."""
        names = image_names(
            self._catalog_rows().drop_columns([]).filter(pc.field("file").is_valid()), self.names()
        )
        return names["image_id"].filter(matches(names, globs[0]))

    @cached_property
    def image_names(self) -> pa.Table:
        return image_names(self.catalog, self.names())

    failures = ()

    def _catalog_rows(self) -> pa.Table:
        return pa.concat_tables([self.index.read(self.manifest.catalog, CATALOG), self.unindexed])


def _stored(rows: pa.Table) -> pa.Table:
    latest = take_rows(rows, last_row_of_each_id(rows["image_id"]))
    return latest.filter(latest["file"].is_valid()) if latest["file"].null_count else latest


def is_plain_folder(location: Location) -> bool:
    return location.is_folder() and not (location / "_delta_log").exists()
