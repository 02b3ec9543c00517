"""Mends a corpus's index and log, and settles what becomes of stray data files."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from patchspark.corpus.cleanup import end_epoch, strays_to_report, sweep
from patchspark.corpus.columns import first_row_of_each_id, no_rows, take_rows
from patchspark.corpus.commit import Change, Run, commit
from patchspark.corpus.describe import with_paths
from patchspark.corpus.erase import unerased
from patchspark.corpus.files import Author, DataFile
from patchspark.corpus.protocol import Effect, check_writable
from patchspark.corpus.rebuild import Diagnosis, diagnose
from patchspark.corpus.replace import rows_by_file, without_rows
from patchspark.corpus.schema import CATALOG
from patchspark.corpus.scrub import Scrub
from patchspark.corpus.snapshot import Snapshot
from patchspark.corpus.strays import Stray, find_strays
from patchspark.corpus.writer import Rewrite, Written
from patchspark.engines.start import EngineLike, start_engine
from patchspark.errors import InputError
from patchspark.progress import track
from patchspark.result import Result
from patchspark.storage.location import Location, PathLike
from patchspark.storage.walk import find


def repair(
    *, corpus: PathLike, adopt: bool = False, discard: bool = False, engine: EngineLike = None
) -> Result:
    """Rebuild a damaged index or log from the data files, and list the stray ones.

    A stray is a data file that is not in the table, as a killed run or a rolled-back log leaves.
    `adopt` adds the images that only strays hold; `discard` deletes the strays, and those images
    with them. With neither, no image bytes are deleted.

    >>> patchspark.repair(corpus="corpus").summary["strays"]
    []
    """
    if adopt and discard:
        raise InputError("give either --adopt or --discard, not both")
    location = Location.of(corpus)
    run = partial(_run, engine, location)
    while not (mended := _mend(diagnose(location), adopt, run)):
        pass
    stored, summary = mended
    if (adopt or discard) and find_strays(stored):
        stored = end_epoch(stored)
        stored = sweep(stored) if adopt else stored
    strays = [_describe(stray) for stray in strays_to_report(stored)]
    if discard:
        for stray in find_strays(stored):
            if not stray.was_dropped and not (stray.author and stray.may_be_committed):
                stray.delete()
    summary |= {
        "images": len(stored.catalog),
        "strays": [] if discard else strays,
        "discarded": strays if discard else [],
        "unerased": len(unerased(stored)),
        "version": stored.version,
    }
    return Result(summary)


def _mend(found: Diagnosis, adopt: bool, run: Run) -> tuple[Snapshot, dict[str, Any]] | None:
    """None if a rival has committed meanwhile."""
    corpus, left = found.corpus, found.corpus.without(found.lost)
    (lost,) = rows_by_file(left.known_rows, [found.lost])
    lost = lost.filter(pc.invert(pc.is_in(lost["image_id"], left.stored_ids())))
    lost = lost.filter(pc.invert(pc.is_in(lost["image_id"], left.removals.ids)))
    # The files of a commit that can no longer be read were in the table, and look like strays.
    adopt |= any("checkpoint" not in name for name in corpus.state.damage)
    strays = [stray for stray in find_strays(left) if (adopt or len(lost)) and stray.rows]
    wanted = _wanted(left, strays, lost["image_id"], adopt, run)
    effect = Effect.DELETES if found.lost else Effect.NONE
    effect |= Effect.ADDS if len(wanted) else Effect.NONE
    if found.damage or effect:
        check_writable(corpus.location, corpus.state, effect)
        rewrite = Rewrite(corpus.location, Author.here(corpus.manifest.epoch))
        whole, rest = _split_off_whole_files(wanted, strays)
        copied = Written.join(run(rewrite, rows_by_file(rest)))
        written = Written.join([whole, copied])
        change = Change(
            operation="repair",
            effect=effect,
            counts={"added": len(wanted)} if len(wanted) else {},
            added=written.files,
            lost=found.lost,
            catalog=written.catalog,
            ends_epoch=True,
        )
        if not (stored := commit(corpus, change)):
            copied.discard(corpus.location)
            return None
    else:
        stored = Snapshot.open(corpus.location)
    gone = lost.filter(pc.invert(pc.is_in(lost["image_id"], wanted["image_id"])))
    return stored, {
        "rebuilt": found.damage,
        "lost_names": found.lost_names,
        "lost_files": found.lost,
        "lost": sorted(set(gone["source"].to_pylist())),
        "adopted": len(wanted),
    }


def _wanted(
    corpus: Snapshot, strays: list[Stray], lost: pa.ChunkedArray, adopt: bool, run: Run
) -> pa.Table:
    """One sound copy of each image to take from the strays. Lost ones are taken unasked."""
    found = [no_rows(CATALOG)]
    for stray in strays:
        rows = stray.only_copies()
        is_asked = adopt and not stray.was_dropped
        ids = rows["image_id"]
        found.append(rows.filter(ids.is_valid() if is_asked else pc.is_in(ids, lost)))
    rows = pa.concat_tables(found)
    for damaged in run(Scrub(corpus.location, carry_on=True), rows_by_file(rows)):
        rows = without_rows(rows, damaged)
    rows = take_rows(rows, first_row_of_each_id(rows["image_id"]))
    return with_paths(rows, corpus.indexed, corpus.names())


def _split_off_whole_files(wanted: pa.Table, strays: list[Stray]) -> tuple[Written, pa.Table]:
    """A file that is wanted whole, and whose writer is gone, joins the table without a copy."""
    counts = Counter(wanted["file"].to_pylist())
    files = [
        DataFile(stray.name, find(stray.file).size, counts[stray.name])
        for stray in strays
        if stray.rows and counts[stray.name] == len(stray.rows) and stray.seems_abandoned()
    ]
    is_whole = pc.is_in(wanted["file"], pa.array([file.name for file in files], pa.string()))
    return Written(files, wanted.filter(is_whole)), wanted.filter(pc.invert(is_whole))


def _run(engine: EngineLike, corpus: Location, task: Any, parts: Sequence[pa.Table]) -> list[Any]:
    if not parts:
        return []
    size = sum(pc.sum(part["bytes"]).as_py() for part in parts) / 1e6
    with start_engine(engine, corpus) as running, track("Recovering", size, "MB") as advance:
        return running.map(task, parts, advance)


def _describe(stray: Stray) -> dict[str, Any]:
    """`images` counts those that the corpus lacks, and is None if the file cannot be read."""
    if stray.rows is None:
        return {"file": stray.name, "images": None, "example": None}
    sources = stray.only_copies()["source"].to_pylist()
    return {"file": stray.name, "images": len(sources), "example": next(iter(sources), None)}
