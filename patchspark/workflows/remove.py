"""Takes images out of a corpus, and their bytes off the disk."""

import logging
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import pyarrow as pa
import pyarrow.compute as pc

from patchspark.corpus import erase
from patchspark.corpus.cleanup import tidy
from patchspark.corpus.columns import last_row_of_each_id, take_rows
from patchspark.corpus.doomed import Doomed, doomed_by_id, doomed_by_name
from patchspark.corpus.protocol import Effect, check_writable
from patchspark.corpus.reader import read_contents, storage_order
from patchspark.corpus.removals import change_removals, known_picture, name_digest
from patchspark.corpus.replace import rows_by_file
from patchspark.corpus.schema import REMOVALS
from patchspark.corpus.snapshot import Snapshot
from patchspark.corpus.sources.staging import STAGING_FOLDER
from patchspark.corpus.strays import find_strays
from patchspark.engines.base import Engine
from patchspark.engines.start import EngineLike, start_engine
from patchspark.errors import DamagedCorpusError, InputError
from patchspark.progress import Advance, some_names, track
from patchspark.result import Result
from patchspark.storage.location import Location, PathLike

logger = logging.getLogger(__name__)

_EXAMPLES = 20


@dataclass(frozen=True)
class RemoveResult(Result):
    image_ids: list[str]


def remove(
    *,
    corpus: PathLike,
    ids: str | Sequence[str] = (),
    source: str | Sequence[str] = (),
    shared: Literal["remove", "keep"] | None = None,
    purge: bool = False,
    dry_run: bool = False,
    confirm: Callable[[RemoveResult], bool] | None = None,
    engine: EngineLike = None,
) -> RemoveResult:
    """Remove the images with these ids (or prefixes of them), or with a name that matches `source`.

    An image that also has a name outside `source` stops the run, unless `shared` says to "remove"
    it under all its names or to "keep" it under the others. `purge` erases the names and metadata
    of all that was ever removed, and may be given alone. `confirm` is shown what would go, and if
    it answers no, nothing does.

    This cannot be undone: earlier versions that held the images can no longer be read, and a later
    ingest passes them over unless it has `readd_removed`.

    >>> preview = patchspark.remove(corpus="corpus", source="*", dry_run=True)
    """
    prefixes, globs = _texts(ids), _texts(source)
    if (prefixes and globs) or not (prefixes or globs or purge):
        raise InputError("say what to remove with either --id or --source")
    if shared not in (None, "remove", "keep"):
        raise InputError(f"--shared must be remove or keep, not {shared!r}")
    stored = Snapshot.open(corpus)
    doomed = doomed_by_name(stored, globs, shared) if globs else doomed_by_id(stored, prefixes)
    effect = Effect.DELETES if len(doomed.ids) or len(doomed.names) else Effect.NONE
    check_writable(
        stored.location, stored.state, effect | Effect.ADDS if len(doomed.names) else effect
    )
    preview = _preview(stored, doomed)
    if dry_run or (confirm and effect and not confirm(preview)):
        return preview
    if effect or len(erase.unerased(stored)):
        with start_engine(engine, stored.location) as running:
            stored = _erase(running, _record(running, stored, doomed))
    (stored.location / STAGING_FOLDER).remove()  # A killed ingest of a table leaves its copy there.
    stored = tidy(erase.purge(stored) if purge else stored, thorough=True)
    _warn_of_copies(stored)
    done = {"dry_run": False, "purged": purge, "version": stored.version}
    return replace(preview, summary=preview.summary | done)


def _texts(given: Any) -> list[str]:
    """One, or any run of them, such as a column of a table."""
    is_one = isinstance(given, str | os.PathLike)
    return [str(each) for each in ([given] if is_one else () if given is None else given)]


def _preview(corpus: Snapshot, doomed: Doomed) -> RemoveResult:
    rows, names = corpus.rows(doomed.ids), corpus.image_names
    leaving = names["name"].filter(pc.is_in(names["image_id"], doomed.ids))
    summary = {
        "removed": len(rows),
        "bytes": int(rows["bytes"].to_numpy().sum()),
        "names": len(leaving),
        "sources": sorted(leaving.to_pylist())[:_EXAMPLES],
        "unnamed": len(doomed.names),
        "unnamed_sources": sorted(doomed.names["name"].to_pylist())[:_EXAMPLES],
        "dry_run": True,
        "purged": False,
        "version": corpus.version,
    }
    return RemoveResult(summary, rows["image_id"].to_pylist())


def _record(engine: Engine, corpus: Snapshot, doomed: Doomed) -> Snapshot:
    """From here on the images are gone, even if the run is killed before it has erased them."""
    known = pa.concat_tables([corpus.known_rows, corpus.rows(doomed.ids)])
    known = known.filter(pc.is_in(known["image_id"], doomed.ids))
    known = take_rows(known, last_row_of_each_id(known["image_id"]))
    parts = rows_by_file(known)
    with track("Reading", len(known), "images") as advance:
        found = engine.map(partial(_identify, corpus.location), parts, advance) if parts else []
    pictures = {image_id: picture for part in found for image_id, picture in part.items()}
    rows = [
        row | {"picture": pictures.get(row["image_id"]), "pixels": row["width"] * row["height"]}
        for row in known.select(["image_id", "width", "height"]).to_pylist()
    ]
    rows += [
        row | {"name": name_digest(row["image_id"], row["name"])}
        for row in doomed.names.select(["image_id", "name"]).to_pylist()
    ]
    table = pa.Table.from_pylist(rows, REMOVALS)
    change_removals(corpus.location, corpus.removals, lambda current: current.adding(table))
    return corpus.latest()


def _identify(corpus: Location, entries: pa.Table, advance: Advance) -> dict[str, str | None]:
    pictures = {}
    with suppress(DamagedCorpusError):  # A damaged image can be removed too.
        for entry, content in read_contents(corpus, take_rows(entries, storage_order(entries))):
            pictures[entry["image_id"]] = known_picture(content)
            advance(1)
    return pictures


def _erase(engine: Engine, corpus: Snapshot) -> Snapshot:
    (rows,) = rows_by_file(corpus.data_rows, [erase.unerased(corpus)["file"].unique().to_pylist()])
    with track("Rewriting", rows["bytes"].to_numpy().sum() / 1e6, "MB") as advance:
        return erase.erase(corpus, partial(engine.map, advance=advance))


def _warn_of_copies(corpus: Snapshot) -> None:
    places = [
        stray.name
        for stray in find_strays(corpus)
        if (stray.rows is None and not stray.is_torn())
        or (stray.rows and len(stray.kept_rows()) < len(stray.rows))
    ]
    places += ["_change_data"] if (corpus.location / "_change_data").names() else []
    if places:
        logger.warning(
            f"Removed images may remain in {some_names(places)}, which cannot be read or may be"
            " another writer's: run that writer's VACUUM, or `patchspark repair --discard`."
        )
