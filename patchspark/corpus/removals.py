"""The list of what `remove` has taken out.

It lies outside the Delta log, so that no RESTORE, log cleanup or rollback brings an image back,
and it holds only digests. Each change writes the whole list as the next edition.
"""

import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from patchspark.corpus.columns import flags_in, no_rows
from patchspark.corpus.log import damaged
from patchspark.corpus.schema import REMOVALS
from patchspark.corpus.sealed import seal, unseal
from patchspark.corpus.writer import naming_write_failure
from patchspark.errors import DamagedCorpusError
from patchspark.imaging.decode import Description
from patchspark.storage.location import Location

REMOVALS_FOLDER = "_removed"
_EDITION = re.compile(r"(\d{20})\.arrows")


@dataclass(frozen=True)
class Barred:
    """The removed pictures, for the tasks of an ingest."""

    pictures: frozenset[str] = frozenset()
    pixel_counts: frozenset[int] = frozenset()
    places: frozenset[tuple[str, int]] = frozenset()
    """Each name and pixel count of those that left no digest of their picture, as in format 1."""

    def holds(self, name: str, content: bytes, found: Description) -> bool:
        """Whether this is a removed picture under other tags."""
        pixels = found.width * found.height
        if (name, pixels) in self.places:
            return True
        return pixels in self.pixel_counts and known_picture(content) in self.pictures


@dataclass(frozen=True)
class Removals:
    edition: int = 0
    rows: pa.Table = field(default_factory=lambda: no_rows(REMOVALS))

    @cached_property
    def ids(self) -> pa.ChunkedArray:
        """Of the removed images."""
        return self.rows["image_id"].filter(self.rows["name"].is_null())

    def names_among(self, ids: pa.ChunkedArray, names: pa.ChunkedArray) -> np.ndarray:
        """Which of the names were taken from an image that stayed."""
        found = np.zeros(len(ids), bool)
        if len(taken := self.rows.filter(self.rows["name"].is_valid())):
            digests = set(taken["name"].to_pylist())
            suspect = pc.is_in(ids, taken["image_id"])
            pairs = zip(*(each.filter(suspect).to_pylist() for each in (ids, names)), strict=True)
            found[flags_in(suspect)] = [name_digest(*pair) in digests for pair in pairs]
        return found

    def adding(self, rows: pa.Table) -> pa.Table:
        is_new = pc.invert(pc.is_in(_keys(rows), _keys(self.rows)))
        return pa.concat_tables([self.rows, rows.filter(is_new)])

    def lifting(self, ids: pa.ChunkedArray, names: pa.ChunkedArray) -> pa.Table:
        """The rows that remain when these images come back under these names."""
        taken = pa.table({"id": ids, "name": names}).filter(self.names_among(ids, names))
        digests = [name_digest(row["id"], row["name"]) for row in taken.to_pylist()]
        lifted = pa.chunked_array([*ids.drop_null().chunks, pa.array(digests, pa.string())])
        return self.rows.filter(pc.invert(pc.is_in(_keys(self.rows), lifted)))


def name_digest(image_id: str, name: str) -> str:
    return hashlib.sha256(f"{image_id}{name}".encode()).hexdigest()


def known_picture(content: bytes) -> str | None:
    """None for the rare image that only the full decoder can read."""
    from patchspark.corpus.pictures import picture_id
    from patchspark.imaging.header import UnreadableImageError

    with suppress(UnreadableImageError):
        return picture_id(content)
    return None


def removals_of(ids: pa.ChunkedArray) -> pa.Table:
    """Rows for images of which nothing but the id is known."""
    unknown = [pa.nulls(len(ids), column.type) for column in list(REMOVALS)[1:]]
    return pa.Table.from_arrays([ids, *unknown], schema=REMOVALS)


def read_removals(corpus: Location, at_least: int = 0) -> Removals:
    """The newest edition."""
    while True:
        edition = max(editions(corpus), default=0)
        if edition < at_least:
            raise damaged(_file(corpus, at_least), "missing")
        try:
            return read_edition(corpus, edition) if edition else Removals()
        except FileNotFoundError:  # Newer editions have displaced it meanwhile.
            at_least = edition + 1


def read_edition(corpus: Location, edition: int) -> Removals:
    if (rows := unseal(_file(corpus, edition).read_bytes())) is None:
        raise damaged(_file(corpus, edition))
    return Removals(edition, rows)


def change_removals(
    corpus: Location, seen: Removals, change: Callable[[Removals], pa.Table]
) -> Removals:
    """Apply `change`, which either adds or drops rows, until the newest edition shows it."""
    while True:
        newest = read_removals(corpus)
        current = newest if newest.edition else seen
        rows = change(current)
        if len(rows) == len(newest.rows) and len(rows) == len(current.rows):
            return newest
        write_edition(corpus, Removals(newest.edition + 1, rows))


def write_edition(corpus: Location, removals: Removals) -> None:
    """Unless a rival has. The edition before it is kept, for `repair` to start from."""
    file = _file(corpus, removals.edition)
    with naming_write_failure(corpus), suppress(FileExistsError):
        file.write_if_absent(seal(removals.rows))
    for edition in editions(corpus)[:-2]:
        _file(corpus, edition).remove()


def last_sound_edition(corpus: Location) -> Removals:
    for edition in reversed(editions(corpus)):
        with suppress(DamagedCorpusError):
            return read_edition(corpus, edition)
    return Removals()


def editions(corpus: Location) -> list[int]:
    matches = map(_EDITION.fullmatch, (corpus / REMOVALS_FOLDER).names())
    return sorted(int(match[1]) for match in matches if match)


def _file(corpus: Location, edition: int) -> Location:
    return corpus / REMOVALS_FOLDER / f"{edition:020}.arrows"


def _keys(rows: pa.Table) -> pa.ChunkedArray:
    return pc.coalesce(rows["name"], rows["image_id"])
