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
from patchspark.corpus.sealed import seal, unseal
from patchspark.corpus.sources.items import ITEMS, Item
from patchspark.storage.location import Location

logger = logging.getLogger(__name__)

_WRITER = {b"format": b"1", b"release": __version__.encode()}
"""Another release may judge the same file otherwise, so it starts afresh."""

FACTS = pa.schema(
    [
        ("name", pa.large_string()),
        ("stamp", pa.large_string()),
        ("status", pa.string()),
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

_MEMBERS = ITEMS.append(pa.field("archive", pa.string()))


class FolderCache:
    def __init__(self, photos: Location) -> None:
        self.folder = Location.of(_user_cache()) / "patchspark-folders"
        self._key = hashlib.sha256(os.fsencode(str(photos))).hexdigest()[:32]

    def facts(self) -> pa.Table:
        return self._read("facts", FACTS)

    def keep_facts(self, facts: pa.Table) -> None:
        self._write("facts", facts)

    def forget(self, name: str) -> None:
        """For a file that has changed although its stamp has not."""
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

    def _read(self, kind: str, schema: pa.Schema) -> pa.Table:
        try:
            rows = unseal(self._file(kind).read_bytes())
        except OSError:
            rows = None
        is_ours = rows is not None and rows.schema == schema and rows.schema.metadata == _WRITER
        return rows.replace_schema_metadata() if rows and is_ours else no_rows(schema)

    def _write(self, kind: str, rows: pa.Table) -> None:
        try:
            os.makedirs(self.folder.path, mode=0o700, exist_ok=True)
            self._file(kind).write_bytes(seal(rows.replace_schema_metadata(_WRITER)))
        except OSError as error:
            logger.warning(f"Cannot write to {self.folder}, so each run reads every file: {error}")


def _user_cache() -> str:
    return os.environ.get("XDG_CACHE_HOME") or "~/.cache"
