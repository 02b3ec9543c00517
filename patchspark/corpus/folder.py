"""A plain folder of images, read in place as if it had just been ingested."""

import hashlib
import logging
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from patchspark.corpus.columns import first_row_of_each_id, no_rows, take_rows
from patchspark.corpus.folder_cache import FolderCache
from patchspark.corpus.names import image_names
from patchspark.corpus.schema import NAMES
from patchspark.corpus.sources.items import Item
from patchspark.errors import InputError, PatchsparkError
from patchspark.storage.location import Location
from patchspark.storage.walk import walk

logger = logging.getLogger(__name__)

_NAMED_FAILURES = 10
_PACKED_TAR = r"(?i)\.(tgz|tbz2|txz|tar\.\w+)/"
_SLOW_LEAD = 200 * 10**6


@dataclass(frozen=True)
class PlainFolder:
    location: Location
    rows: pa.Table
    """A row of `schema.CATALOG` for each image file, with the `item` that says how to read it."""
    failures: list[tuple[str, str]]
    version: None = None

    @cached_property
    def catalog(self) -> pa.Table:
        return take_rows(self.rows, first_row_of_each_id(self.rows["image_id"]))

    @cached_property
    def image_names(self) -> pa.Table:
        return image_names(self.rows, no_rows(NAMES))


def open_folder(folder: Location) -> PlainFolder:
    """Looks at every file's size and times, and reads only those that have changed."""
    cache = FolderCache(folder)
    state = _state_of(folder, cache)
    if not len(files := cache.files(state)):
        from patchspark.corpus.folder_scan import scan_folder

        files, lasts = scan_folder(folder, cache)
        if lasts and len(files):
            cache.keep_files(files, state)
    failed = files.select(["source", "reason"]).drop_null()
    failures = list(zip(*failed.to_pydict().values(), strict=True))
    rows = files.filter(files["image_id"].is_valid()).drop_columns("reason")
    if not len(rows):
        why = " that can be read ({}: {})".format(*failures[0]) if failures else ""
        raise InputError(f"there is no corpus at {folder}, and it holds no images{why}")
    _log_notices(rows, failures)
    return PlainFolder(folder, rows, failures)


def read_in_place(folder: Location, entries: pa.Table) -> Iterator[tuple[dict, bytes]]:
    """What `reader.read_contents` gives, for rows of a plain folder's catalog."""
    from patchspark.corpus.sources.files import read_files

    rows = entries.to_pylist()
    for number, content in read_files(enumerate(Item(**row["item"]) for row in rows)):
        row = rows[number]
        if not isinstance(content, bytes) or hashlib.sha256(content).hexdigest() != row["image_id"]:
            FolderCache(folder).forget(row["item"]["name"])
            raise PatchsparkError(f"{row['source']} has changed or gone: run this again")
        yield row, content


def _state_of(folder: Location, cache: FolderCache) -> str:
    """Changes when any file below the folder does, be it an image or a note about one."""
    unlisted: list[str] = []
    found = walk(folder, skip=[cache.folder], on_error=lambda below, _: unlisted.append(below.path))
    stamps = [(file.relative, file.stamp) for file in found]
    return hashlib.sha256(ascii([stamps, unlisted]).encode()).hexdigest()


def _log_notices(rows: pa.Table, failures: list[tuple[str, str]]) -> None:
    for name, reason in failures[:_NAMED_FAILURES]:
        logger.warning("Skipped %s: %s", name, reason)
    if more := len(failures[_NAMED_FAILURES:]):
        logger.warning(f"Skipped {more:,} more files, which `patchspark info` lists.")
    leads = pc.struct_field(rows["item"], "lead")
    if pc.max(leads).as_py() > _SLOW_LEAD:
        packed = leads.filter(pc.match_substring_regex(rows["source"], _PACKED_TAR))
        if (pc.max(packed).as_py() or 0) > _SLOW_LEAD:
            logger.warning(
                "Each task unpacks a compressed tar from its start: ingest it for speed."
            )
