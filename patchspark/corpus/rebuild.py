"""Opens a corpus whose index or log may be damaged, from whatever of them is sound."""

from contextlib import suppress
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from patchspark.corpus import actions
from patchspark.corpus.describe import describe_files
from patchspark.corpus.files import highest_epoch
from patchspark.corpus.index import SegmentStore
from patchspark.corpus.log import LOG_FOLDER, LogListing
from patchspark.corpus.log_state import LogState, replay
from patchspark.corpus.manifest import Manifest, read_manifest
from patchspark.corpus.protocol import check_readable
from patchspark.corpus.reader import open_data_file
from patchspark.corpus.removals import (
    Removals,
    editions,
    last_sound_edition,
    read_removals,
    removals_of,
    write_edition,
)
from patchspark.corpus.salvage import IndexRows, distinct, salvage
from patchspark.corpus.schema import CATALOG, NAMES
from patchspark.corpus.snapshot import Snapshot, require_traces
from patchspark.errors import DamagedCorpusError
from patchspark.storage.location import Location


@dataclass(frozen=True)
class Diagnosis:
    corpus: Snapshot
    """Its index is all `unstored`, so a commit on it writes a new one."""
    damage: list[str]
    """The files of the index and log that are damaged or missing."""
    lost: list[str]
    """The table's data files that cannot be read."""
    lost_names: bool


def diagnose(location: Location) -> Diagnosis:
    log = LogListing.of(location)
    if log.latest < 0:
        require_traces(location)
    state = _sound_state(location, log)
    damage, index, rows = list(state.damage), SegmentStore(location), salvage(location)
    manifest, lost_names = Manifest(), False
    try:
        manifest = read_manifest(location, state, log) or manifest
    except DamagedCorpusError:
        damage.append("the index's manifest")
        lost_names = not len(rows.names)
    current = [rows.names[:0]]
    for segments, schema in ((manifest.catalog, CATALOG), (manifest.names, NAMES)):
        for segment in segments:
            try:
                table = index.read([segment], schema)
                current += [table] if schema is NAMES else []
            except DamagedCorpusError:
                damage.append(segment.name)
                lost_names |= schema is NAMES
    # The order of the current records counts, so they come last and as they were.
    newest_first = pa.concat_tables([rows.names, *current])[::-1]
    names = distinct(newest_first, "name", "stamp", "status", "image_id", "path")[::-1]
    indexed = set(rows.catalog["file"].unique().to_pylist())
    lost = [name for name in sorted(state.files) if not _opens(location, name, name in indexed)]
    epoch = max(manifest.epoch, highest_epoch(location.names()))
    corpus = Snapshot(
        location, state, Manifest(epoch), index, Removals(), IndexRows(rows.catalog, names)
    )
    removals, is_sound = _removals(corpus.without(lost), manifest.removals)
    damage += [] if is_sound else ["the list of removals"]
    return Diagnosis(replace(corpus, removals=removals), damage, lost, lost_names)


def _sound_state(location: Location, log: LogListing) -> LogState:
    state = replay(location, log, log.latest, lenient=True)
    try:
        check_readable(location, state)
    except DamagedCorpusError:
        defined = state.after(actions.table_definition())
        state = replace(defined, version=state.version, damage=state.damage or (LOG_FOLDER,))
    return state


def _opens(location: Location, name: str, is_indexed: bool) -> bool:
    with suppress(DamagedCorpusError), open_data_file(location / name):
        return is_indexed or describe_files(location, [name]) is not None
    return False


def _removals(corpus: Snapshot, expected: int) -> tuple[Removals, bool]:
    """The list of removals, and whether it was sound. If not, a new edition is written."""
    location, noted = corpus.location, removals_of(corpus.noted_as_removed())
    with suppress(DamagedCorpusError):
        removals = read_removals(location, expected)
        return removals if removals.edition else Removals(0, noted), True
    edition = max([expected, *editions(location)]) + 1
    rows = last_sound_edition(location).adding(noted)
    # An image that is in the table may have been added again since, so it must not be erased.
    is_back = pc.and_(pc.is_in(rows["image_id"], corpus.stored_ids()), rows["name"].is_null())
    write_edition(location, Removals(edition, rows.filter(pc.invert(is_back))))
    return read_removals(location), False
