"""Changes a corpus. One Delta commit publishes data files, catalog and names together."""

import json
import uuid
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from patchspark.corpus import actions
from patchspark.corpus.columns import no_rows
from patchspark.corpus.files import DataFile
from patchspark.corpus.log import Manifest, commit_file, read_commit, versions
from patchspark.corpus.schema import CATALOG, NAMES
from patchspark.corpus.table import Snapshot
from patchspark.corpus.writer import naming_write_failure
from patchspark.errors import InputError
from patchspark.storage.location import Location
from patchspark.storage.marks import LOG_FOLDER

Run = Callable[[Any, Sequence[Any]], list[Any]]
"""Runs a task on each part, wherever the engine runs tasks, and gives the results in order."""


@dataclass(frozen=True, kw_only=True)
class Change:
    operation: str
    counts: dict[str, int] = field(default_factory=dict)
    """For the history."""
    added: Sequence[DataFile] = ()
    dropped: Collection[str] = ()
    catalog: pa.Table = field(default_factory=lambda: no_rows(CATALOG))
    names: pa.Table = field(default_factory=lambda: no_rows(NAMES))
    ends_epoch: bool = False


def find_corpus(location: Location) -> Snapshot | None:
    """The corpus that is there, or None where one may be made. Anything else is refused."""
    names = location.names()
    if LOG_FOLDER in names:
        return Snapshot.open(location) if versions(location) else None
    if any(not name.startswith(".") and name != "lost+found" for name in names):
        raise InputError(f"{location} is a plain folder, not a corpus: name a new or empty one")
    existing = location.nearest_existing()
    if not existing.is_folder():
        raise InputError(f"{existing} is a file: a corpus must be a folder")
    return None


def create_corpus(location: Location) -> Snapshot:
    """An empty corpus, or the one that a rival has just made."""
    _publish(location, 0, Manifest(token=uuid.uuid4().hex), actions.table_definition())
    return Snapshot.open(location)


def commit(corpus: Snapshot, change: Change) -> Snapshot | None:
    """The version after `corpus`, or None if a rival has made that version first.

    Commits are never merged, so each is decided on exactly the version that it follows.
    """
    before, index = corpus.manifest, corpus.index
    catalog = pa.concat_tables([corpus.unindexed, change.catalog])
    with naming_write_failure(corpus.location):
        manifest = Manifest(
            before.epoch + change.ends_epoch,
            index.append(before.catalog, catalog, "catalog"),
            index.append(before.names, change.names, "names"),
            change.operation,
            change.counts,
            uuid.uuid4().hex,
        )
    changes_data = change.operation != "compact"
    changes = [actions.add(file, changes_data) for file in change.added]
    changes += [actions.remove(name, changes_data) for name in sorted(change.dropped)]
    if _publish(corpus.location, corpus.version + 1, manifest, changes):
        return Snapshot(corpus.location, corpus.version + 1, manifest, index)
    for segment in {*manifest.catalog, *manifest.names} - {*before.catalog, *before.names}:
        index.discard(segment)
    return None


def _publish(location: Location, version: int, manifest: Manifest, changes: list[dict]) -> bool:
    """Delta's commit rule: whoever first creates the version's log file has made the version."""
    lines = [actions.commit_info(manifest), *changes]
    content = "".join(json.dumps(line, separators=(",", ":")) + "\n" for line in lines)
    with naming_write_failure(location):
        try:
            commit_file(location, version).write_if_absent(content.encode())
        except OSError:
            # An error can also follow a write that went through, so only the log can tell.
            if not commit_file(location, version).exists():
                raise
            winner = read_commit(location, version).manifest
            return winner is not None and winner.token == manifest.token
    return True
