"""One version of a stored corpus.

The Delta log says which data files count, the index what those files hold and what the images are
called, and the list of removals which of them must never be seen again.
"""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from patchspark.corpus.columns import (
    first_row_of_each_id,
    last_row_of_each_id,
    no_rows,
    take_rows,
    text_column,
)
from patchspark.corpus.files import Author, highest_epoch
from patchspark.corpus.index import SegmentStore
from patchspark.corpus.log import LOG_FOLDER, Commit, LogListing, damaged, read_commit
from patchspark.corpus.log_state import LogState, replay
from patchspark.corpus.manifest import Manifest, read_manifest
from patchspark.corpus.names import amended, called, image_names
from patchspark.corpus.protocol import check_readable
from patchspark.corpus.reader import pixel_counts
from patchspark.corpus.removals import Barred, Removals, editions, read_removals, removals_of
from patchspark.corpus.salvage import IndexRows, distinct, salvage
from patchspark.corpus.schema import CATALOG, NAMES
from patchspark.errors import DamagedCorpusError, InputError
from patchspark.storage.location import Location, PathLike


@dataclass(frozen=True, eq=False)
class Snapshot:
    location: Location
    state: LogState = field(repr=False)
    manifest: Manifest
    """Of our last commit, which other writers' may have followed."""
    index: SegmentStore = field(repr=False)
    removals: Removals = field(repr=False)
    unstored: IndexRows = field(default_factory=IndexRows, repr=False)

    @classmethod
    def open(cls, uri: PathLike, version: int | None = None) -> "Snapshot":
        """The latest version, or an earlier one whose files are all still there."""
        location = Location.of(uri)
        log = LogListing.of(location)
        if log.latest < 0:
            require_traces(location)
            raise damaged(location / LOG_FOLDER, "missing")
        if version is None or version == log.latest:
            return cls._at(location, log, log.latest, SegmentStore(location))
        if version > log.latest:
            raise InputError(f"{location} has no version {version}: its latest is {log.latest}")
        gone = f"version {version} of {location} can no longer be read, because"
        try:
            corpus = cls._at(location, log, version, SegmentStore(location))
        except DamagedCorpusError:
            raise InputError(f"{gone} its log or index has gone: use a later version") from None
        if missing := corpus.missing_files():
            raise InputError(
                f"{gone} `remove` or `compact` has deleted its file {min(missing)}:"
                " use a later version"
            )
        return corpus

    @classmethod
    def _at(
        cls, location: Location, log: LogListing, version: int, index: SegmentStore
    ) -> "Snapshot":
        state = replay(location, log, version)
        check_readable(location, state)
        manifest, unstored = read_manifest(location, state, log), IndexRows()
        if manifest is None:
            manifest, unstored = Manifest(highest_epoch(location.names())), salvage(location)
        removals = read_removals(location, manifest.removals)
        corpus = cls(location, state, manifest, index, removals, unstored)
        if removals.edition or (manifest.format > 1 and not len(unstored.catalog)):
            return corpus
        return replace(corpus, removals=Removals(0, removals_of(corpus.noted_as_removed())))

    def latest(self) -> "Snapshot":
        log, edition = LogListing.of(self.location), max(editions(self.location), default=0)
        if (log.latest, edition) == (self.version, self.removals.edition):
            return self
        return self._at(self.location, log, log.latest, self.index)

    def without(self, names: Collection[str]) -> "Snapshot":
        """As it would be without these data files."""
        if not names:
            return self
        files = {name: added for name, added in self.state.files.items() if name not in names}
        return replace(self, state=replace(self.state, files=files))

    def history(self, count: int) -> list[Commit]:
        """The last commits up to this version that can be read, newest first."""
        earlier = [n for n in LogListing.of(self.location).commits if n <= self.version]
        commits = []
        for number in earlier[::-1][:count]:
            with suppress(DamagedCorpusError):
                commits.append(read_commit(self.location, number))
        return commits

    @property
    def version(self) -> int:
        return self.state.version

    @cached_property
    def files(self) -> frozenset[str]:
        return frozenset(self.state.files)

    def missing_files(self) -> list[str]:
        unlisted = self.files.difference(self.location.names())
        return sorted(name for name in unlisted if not (self.location / name).exists())

    @cached_property
    def catalog(self) -> pa.Table:
        """The stored images in id order: every column but the bytes, and where those are."""
        images = take_rows(self._images, first_row_of_each_id(self._images["image_id"]))
        return amended(self.renamed(images), "source", self.names())

    @cached_property
    def image_names(self) -> pa.Table:
        """See `names.image_names`."""
        return self.names_of(self._images)

    @cached_property
    def data_rows(self) -> pa.Table:
        """Every row that a Delta reader sees, be it a second copy, removed, or no image."""
        return distinct(self._live_rows, "file", "row_group", "row")

    @cached_property
    def known_rows(self) -> pa.Table:
        """The catalog's rows for every image that is, or once was, in a data file."""
        rows = pa.concat_tables([self.indexed, self.unindexed])
        return rows.filter(pc.and_(rows["file"].is_valid(), rows["image_id"].is_valid()))

    @cached_property
    def indexed(self) -> pa.Table:
        stored = self.index.read(self.manifest.catalog, CATALOG)
        return pa.concat_tables([self.unstored.catalog, stored])

    @cached_property
    def unindexed(self) -> pa.Table:
        """Catalog rows for the files that other tools have added since our last commit."""
        if not (new := self.files.difference(self.indexed["file"].unique().to_pylist())):
            return no_rows(CATALOG)
        from patchspark.corpus.describe import describe_files, with_paths

        return with_paths(describe_files(self.location, sorted(new)), self.indexed, self.names())

    def names(self) -> pa.Table:
        """What became of each file or URL that was tried, oldest first."""
        return pa.concat_tables([self.unstored.names, self.index.read(self.manifest.names, NAMES)])

    def names_of(self, rows: pa.Table) -> pa.Table:
        """The names of these images, but those that were removed while the image had another."""
        names = amended(image_names(rows, self.names()), "name", self.names())
        is_removed = self.removals.names_among(names["image_id"], names["name"])
        if not is_removed.any():
            return names
        has_another = pc.is_in(names["image_id"], names["image_id"].filter(~is_removed))
        return names.filter(~(is_removed & has_another.to_numpy()))

    def renamed(self, rows: pa.Table) -> pa.Table:
        """The rows, with another of its image's names for each `source` that was removed."""
        is_stale = self.removals.names_among(rows["image_id"], rows["source"])
        if not is_stale.any():
            return rows
        parts = [rows.filter(~is_stale), called(rows.filter(is_stale), self.image_names)]
        return take_rows(pa.concat_tables(parts), np.argsort(np.argsort(is_stale, kind="stable")))

    def barred(self) -> Barred:
        """What an ingest must pass over, beside the removed ids."""
        removed = self.removals.rows.filter(self.removals.rows["name"].is_null())
        known = removed.select(["picture", "pixels"]).drop_null()
        pictures, counts = (frozenset(column.to_pylist()) for column in known.columns)
        if not len(unknown := removed["image_id"].filter(removed["picture"].is_null())):
            return Barred(pictures, counts)
        rows = self.known_rows.filter(pc.is_in(self.known_rows["image_id"], unknown))
        names = image_names(rows, self.names())
        pixels = pixel_counts(rows.take(pc.index_in(names["image_id"], rows["image_id"])))
        places = zip(names["name"].to_pylist(), pixels.tolist(), strict=True)
        return Barred(pictures, counts, frozenset(places))

    def stored_ids(self) -> pa.ChunkedArray:
        """In no order, and perhaps with repeats: quicker to get than the catalog."""
        return self._images["image_id"]

    def rows(self, ids: Collection[str] | pa.Array | pa.ChunkedArray) -> pa.Table:
        """The catalog's rows for those of the ids that are stored."""
        return self.catalog.filter(pc.is_in(self.catalog["image_id"], pa.array(ids, pa.string())))

    def noted_as_removed(self) -> pa.ChunkedArray:
        """The catalog's own record of removals, which was the only one in format 1."""
        rows = self.indexed.filter(self.indexed["image_id"].is_valid())
        if len(self.unstored.catalog):  # Salvaged rows are in no order.
            is_live = pc.is_in(rows["image_id"], self._in_files(rows)["image_id"])
            rows = rows.filter(pc.and_not(rows["removed"], is_live))
        rows = take_rows(rows, last_row_of_each_id(rows["image_id"]))
        return rows["image_id"].filter(rows["removed"])

    @cached_property
    def _live_rows(self) -> pa.Table:
        return pa.concat_tables([self._in_files(self.indexed), self.unindexed])

    @cached_property
    def _images(self) -> pa.Table:
        rows = self._live_rows
        if len(self.removals.ids) or rows["image_id"].null_count:
            is_removed = pc.is_in(rows["image_id"], self.removals.ids)
            rows = rows.filter(pc.and_not(rows["image_id"].is_valid(), is_removed))
        return rows

    def _in_files(self, rows: pa.Table) -> pa.Table:
        is_live = pc.is_in(rows["file"], text_column(list(self.files)))
        return rows if pc.all(is_live).as_py() else rows.filter(is_live)


def is_plain_folder(location: Location) -> bool:
    return location.is_folder() and not _has_traces(location)


def require_traces(location: Location) -> None:
    """Refuse a place where no corpus has ever held an image."""
    if is_plain_folder(location) and location.names():
        raise InputError(
            f"{location} is a plain folder, which patchspark only reads: to make a corpus of it,"
            " use `patchspark ingest`"
        )
    if not has_stored(location):
        raise InputError(f"there is no corpus at {location}: make one with `patchspark ingest`")


def has_stored(location: Location) -> bool:
    """Whether our data files are there, whatever has become of the log."""
    return any(map(Author.of, location.names()))


def _has_traces(location: Location) -> bool:
    return (location / LOG_FOLDER).is_folder() or has_stored(location)
