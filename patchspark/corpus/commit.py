"""Changes a corpus. One Delta commit publishes data files, catalog and names together."""

import json
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa

from patchspark.corpus import actions
from patchspark.corpus.columns import no_rows
from patchspark.corpus.files import DataFile, highest_epoch
from patchspark.corpus.log import (
    LOG_FOLDER,
    OUR_KEY,
    Action,
    LogListing,
    commit_file,
    damaged,
    read_commit,
)
from patchspark.corpus.log_checkpoint import write_checkpoint
from patchspark.corpus.log_state import LogState
from patchspark.corpus.manifest import Manifest, manifest_file, write_manifest
from patchspark.corpus.protocol import Effect, check_writable
from patchspark.corpus.removals import change_removals
from patchspark.corpus.schema import CATALOG, NAMES
from patchspark.corpus.snapshot import Snapshot, has_stored
from patchspark.corpus.writer import naming_write_failure
from patchspark.errors import InputError, PatchsparkError
from patchspark.storage.location import Location

CHECKPOINT_INTERVAL = 20

Run = Callable[[Any, Sequence[Any]], list[Any]]
"""Runs a task on each part, wherever the engine runs tasks, and gives the results in order."""


@dataclass(frozen=True, kw_only=True)
class Change:
    operation: str
    effect: Effect = Effect.NONE
    counts: dict[str, int] = field(default_factory=dict)
    """For the history."""
    added: Sequence[DataFile] = ()
    dropped: Collection[str] = ()
    lost: Collection[str] = ()
    """Files that leave the table because they cannot be read."""
    catalog: pa.Table = field(default_factory=lambda: no_rows(CATALOG))
    names: pa.Table = field(default_factory=lambda: no_rows(NAMES))
    ends_epoch: bool = False


def find_corpus(location: Location) -> Snapshot | None:
    """The corpus to add images to, or None where one may be made. Anything else is refused."""
    names = location.names()
    if LogListing.of(location).latest >= 0 or has_stored(location):
        corpus = Snapshot.open(location)
        check_writable(location, corpus.state, Effect.ADDS)
        # Otherwise a lost image would be acknowledged as stored already.
        if (missing := corpus.missing_files()) and missing[0] in corpus.latest().files:
            raise damaged(location / missing[0], "missing")
        return corpus
    if LOG_FOLDER in names:
        return None
    if any(not name.startswith(".") and name != "lost+found" for name in names):
        raise InputError(f"{location} is a plain folder, not a corpus: name a new or empty one")
    existing = location.nearest_existing()
    if not existing.is_folder():
        raise InputError(f"{existing} is a file: a corpus must be a folder")
    return None


def create_corpus(location: Location) -> Snapshot:
    """An empty corpus, or the one that a rival has just made."""
    _publish(location, 0, [actions.commit_info("create", {}), *actions.table_definition()])
    return Snapshot.open(location)


def commit(corpus: Snapshot, change: Change) -> Snapshot | None:
    """The version after `corpus`, or None if a rival has made that version first.

    Commits are never merged, so each is decided on exactly the version that it follows.
    """
    location, state, version = corpus.location, corpus.state, corpus.version + 1
    check_writable(location, state, change.effect)
    if len(corpus.removals.rows) and not corpus.removals.edition:  # They come from format 1.
        removals = change_removals(location, corpus.removals, lambda current: current.rows)
        corpus = replace(corpus, removals=removals)
    info = actions.commit_info(change.operation, change.counts)
    with naming_write_failure(location):
        manifest = _next_manifest(corpus, change)
        number = write_manifest(location, version, manifest, _token(info))
    lines = [info, actions.transaction(number), *_table_changes(state, change)]
    if _publish(location, version, lines):
        state = _checkpointed(location, state.after(lines))
        return Snapshot(location, state, manifest, corpus.index, corpus.removals)
    manifest_file(location, number).remove()
    before = corpus.manifest
    for segment in {*manifest.catalog, *manifest.names} - {*before.catalog, *before.names}:
        corpus.index.discard(segment)
    return None


def _next_manifest(corpus: Snapshot, change: Change) -> Manifest:
    before, index = corpus.manifest, corpus.index
    epoch = before.epoch
    if change.ends_epoch:  # A log that was rolled back leaves files of later epochs.
        epoch = max(epoch, highest_epoch(corpus.location.names())) + 1
    unindexed = corpus.without(change.lost).unindexed
    catalog = pa.concat_tables([corpus.unstored.catalog, unindexed, change.catalog])
    names = pa.concat_tables([corpus.unstored.names, change.names])
    return Manifest(
        epoch,
        index.append(before.catalog, catalog, "catalog"),
        index.append(before.names, names, "names"),
        corpus.removals.edition,
    )


def _table_changes(state: LogState, change: Change) -> list[Action]:
    changes_data = change.effect != Effect.NONE
    leaving = sorted({*change.dropped, *change.lost})
    return [
        *(state.actions()[:2] if state.damage else ()),
        *(actions.add(file, changes_data) for file in change.added),
        *(actions.remove(state.files[name], changes_data, name in change.lost) for name in leaving),
    ]


def _publish(location: Location, version: int, lines: list[Action]) -> bool:
    """Delta's commit rule: whoever first creates the version's log file has made the version."""
    # A rival's file may have been cleaned up, and the one that we follow may have been lost.
    if LogListing.of(location).latest != version - 1:
        return False
    for name in (line["add"]["path"] for line in lines if "add" in line):
        if not (location / name).exists():
            raise PatchsparkError(
                f"{location / name} was deleted before its commit: run this again"
            )
    content = "".join(json.dumps(line, separators=(",", ":")) + "\n" for line in lines)
    with naming_write_failure(location):
        try:
            commit_file(location, version).write_if_absent(content.encode())
        except OSError:
            # An error can also follow a write that went through, so only the log can tell.
            if not commit_file(location, version).exists():
                raise
            return read_commit(location, version).ours.get("token") == _token(lines[0])
    return True


def _token(info: Action) -> str:
    """Lets a writer tell its own commit from a rival's."""
    return info["commitInfo"][OUR_KEY]["token"]


def _checkpointed(location: Location, state: LogState) -> LogState:
    """A checkpoint is also how readers get past a damaged part of the log."""
    if state.version - state.checkpoint < CHECKPOINT_INTERVAL and not state.damage:
        return state
    present = set(location.names())
    dropped = {name: each for name, each in state.dropped.items() if name in present or "/" in name}
    with suppress(OSError):  # The commit stands, and the next one tries again.
        write_checkpoint(location, state.version, replace(state, dropped=dropped).actions())
        return replace(state, dropped=dropped, checkpoint=state.version, damage=())
    return state
