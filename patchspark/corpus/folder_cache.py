"""Remembers what the files of a plain folder hold, in the user's cache directory.

A fact is found again only under its file's name and stamp, and every image that a job reads is
still checked against its id. A cache that is damaged, or cannot be written, only costs time.
"""

import hashlib
import json
import logging
import os
from collections.abc import Callable, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from patchspark import __version__
from patchspark.corpus.columns import no_rows
from patchspark.corpus.schema import CATALOG
from patchspark.corpus.sealed import seal, unseal
from patchspark.corpus.sources.items import ITEMS, Item
from patchspark.storage.location import Location

logger = logging.getLogger(__name__)


FACTS = pa.schema(
    [
        ("name", pa.large_string()),
        ("stamp", pa.large_string()),
        ("reason", pa.string()),
        ("lasts", pa.bool_()),
        ("image_id", pa.string()),
        ("format", pa.string()),
        ("width", pa.int32()),
        ("height", pa.int32()),
        ("bytes", pa.int64()),
    ]
)
"""What reading a file showed. That it could not be read is not a fact that `lasts`."""

FILES = pa.schema([*CATALOG, ("item", pa.struct(ITEMS)), ("reason", pa.string())])
"""Every file of a folder: an image, a failure with its `reason`, or neither."""

_MEMBERS = ITEMS.append(pa.field("archive", pa.string()))


class FolderCache:
    def __init__(self, photos: Location) -> None:
        self.folder = Location.of(_user_cache()) / "patchspark-folders"
        self._key = hashlib.sha256(os.fsencode(str(photos))).hexdigest()[:32]

    def files(self, state: str) -> pa.Table:
        """None of them, unless they were kept for this very state of the folder."""
        return self._read("files", FILES, state)

    def keep_files(self, files: pa.Table, state: str) -> None:
        self._write("files", files, state)

    def facts(self) -> pa.Table:
        return self._read("facts", FACTS)

    def keep_facts(self, facts: pa.Table) -> None:
        self._write("facts", facts)

    def forget(self, name: str) -> None:
        """For a file that has changed although its stamp has not."""
        self.keep_files(no_rows(FILES), "")
        facts = self.facts()
        self.keep_facts(facts.filter(pc.not_equal(facts["name"], name)))

    def members(
        self, archives: Sequence[Item], list_each: Callable[[Sequence[Item]], list[pa.Table]]
    ) -> pa.Table:
        """The items in the archives, in their order. `list_each` gets those that are new."""
        keyed = {json.dumps([archive.name, archive.stamp]): archive for archive in archives}
        members = self._read("members", _MEMBERS)
        members = members.filter(pc.is_in(members["archive"], pa.array(keyed)))
        known = set(members["archive"].unique().to_pylist())
        if new := {key: archive for key, archive in keyed.items() if key not in known}:
            listed = zip(new, list_each(list(new.values())), strict=True)
            added = [rows.append_column("archive", pa.repeat(k, len(rows))) for k, rows in listed]
            sound = [rows for rows in added if rows["problem"].null_count == len(rows)]
            self._write("members", pa.concat_tables([members, *sound]))
            members = pa.concat_tables([members, *added])
        order = pc.sort_indices(pc.index_in(members["archive"], pa.array(keyed)))
        return members.take(order).drop_columns("archive")

    def _file(self, kind: str) -> Location:
        return self.folder / f"{self._key}.{kind}"

    def _read(self, kind: str, schema: pa.Schema, state: str = "") -> pa.Table:
        try:
            rows = unseal(self._file(kind).read_bytes())
        except OSError:
            rows = None
        is_ours = (
            rows is not None and rows.schema == schema and rows.schema.metadata == _stamp(state)
        )
        return rows.replace_schema_metadata() if rows and is_ours else no_rows(schema)

    def _write(self, kind: str, rows: pa.Table, state: str = "") -> None:
        try:
            os.makedirs(self.folder.path, mode=0o700, exist_ok=True)
            self._file(kind).write_bytes(seal(rows.replace_schema_metadata(_stamp(state))))
        except OSError as error:
            if kind == "facts":
                logger.warning(f"Each run will read every file, for want of a cache: {error}")


def _stamp(state: str) -> dict[bytes, bytes]:
    """Another release may judge the same file otherwise, so it starts afresh."""
    return {b"format": b"1", b"release": __version__.encode(), b"state": state.encode()}


def _user_cache() -> str:
    return os.environ.get("XDG_CACHE_HOME") or "~/.cache"
