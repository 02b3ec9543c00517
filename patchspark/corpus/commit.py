"""Changes a corpus. One Delta commit publishes data files, catalog and names together."""

import json
import time
import uuid
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
from deltalake import DeltaTable
from deltalake.exceptions import DeltaError
from deltalake.transaction import AddAction, CommitProperties, RemoveAction

from patchspark.corpus.columns import no_rows
from patchspark.corpus.files import DataFile
from patchspark.corpus.log import LOG_FOLDER, Manifest, read_commit, versions
from patchspark.corpus.schema import CATALOG, DATA, NAMES
from patchspark.corpus.table import Corpus
from patchspark.corpus.writer import naming_write_failure
from patchspark.errors import InputError, PatchsparkError
from patchspark.storage.location import Location

Run = Callable[[Any, Sequence[Any]], list[Any]]
"""Runs a task on each part, wherever the engine runs tasks, and gives the results in order."""

# Old commits are the history, and hold the manifests of the versions that a search can pin.
_TABLE_SETTINGS = {"delta.enableExpiredLogCleanup": "false"}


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


def find_corpus(location: Location) -> Corpus | None:
    """The corpus that is there, or None where one may be made. Anything else is refused."""
    names = location.names()
    if LOG_FOLDER in names:
        return Corpus.open(location) if versions(location) else None
    if any(not name.startswith(".") and name != "lost+found" for name in names):
        raise InputError(f"{location} is not a corpus, and not empty: name a new folder")
    existing = location
    while not existing.exists():
        existing = existing.parent
    if not existing.is_folder():
        raise InputError(f"{existing} is a file: a corpus must be a folder")
    return None


def create_corpus(location: Location) -> Corpus:
    """An empty corpus, or the one that a rival has just made."""
    properties = CommitProperties(Manifest().as_metadata(), max_commit_retries=0)
    with naming_write_failure(location):
        (location / LOG_FOLDER).make_folder()
    try:
        DeltaTable.create(
            location.uri, DATA, configuration=_TABLE_SETTINGS, commit_properties=properties
        )
    except (DeltaError, OSError) as error:
        if not versions(location):
            raise PatchsparkError(f"cannot make a corpus at {location}: {error}") from error
    return Corpus.open(location)


def commit(corpus: Corpus, change: Change) -> Corpus | None:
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
    if _publish(corpus, change, manifest):
        return Corpus(corpus.location, corpus.version + 1, manifest, index)
    for segment in {*manifest.catalog, *manifest.names} - {*before.catalog, *before.names}:
        index.discard(segment)
    return None


def _publish(corpus: Corpus, change: Change, manifest: Manifest) -> bool:
    now = time.time_ns() // 10**6
    changes_data = change.operation != "compact"
    actions: list[AddAction | RemoveAction] = [
        AddAction(
            file.name, file.size, {}, now, changes_data, json.dumps({"numRecords": file.rows})
        )
        for file in change.added
    ]
    actions += [RemoveAction(name, changes_data, now) for name in change.dropped]
    properties = CommitProperties(manifest.as_metadata(), max_commit_retries=0)
    try:
        table = DeltaTable(corpus.location.uri, version=corpus.version)
        table.create_write_transaction(actions, "append", DATA, commit_properties=properties)
    except (DeltaError, OSError) as error:
        # An error can also follow a commit that went through, so only the log can tell.
        if corpus.version + 1 not in versions(corpus.location):
            raise PatchsparkError(f"cannot commit to {corpus.location}: {error}") from error
        winner = read_commit(corpus.location, corpus.version + 1).manifest
        return winner is not None and winner.token == manifest.token
    return True
