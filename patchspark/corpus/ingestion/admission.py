"""Commits one round, so that each image is stored once whatever other tasks and runs did."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from patchspark.corpus.commit import Change, Run, commit
from patchspark.corpus.files import Author
from patchspark.corpus.ingestion.intake import Batch, BatchResult, Outcome
from patchspark.corpus.protocol import Effect
from patchspark.corpus.removals import Removals, change_removals
from patchspark.corpus.replace import rows_by_file
from patchspark.corpus.schema import NAMES, Status
from patchspark.corpus.snapshot import Snapshot
from patchspark.corpus.writer import Rewrite, Written


@dataclass(frozen=True)
class Admitted:
    corpus: Snapshot
    results: pa.Table
    """The round's items, with their `Outcome` and the `verdict` that they are counted under."""


def admit(
    corpus: Snapshot,
    batches: Sequence[Batch],
    finished: Sequence[BatchResult],
    run: Run,
    readd_removed: bool,
) -> Admitted | None:
    """None if the epoch has ended meanwhile, so that the round must be done again."""
    author = Author.here(corpus.manifest.epoch)
    written = Written.join(part.written for part in finished)
    results = _results(batches, finished)
    while corpus.manifest.epoch == author.epoch:
        if readd_removed:
            corpus = _lifting_removals(corpus, results)
        taken = taken_ids(corpus, readd_removed)
        taken = taken.filter(pc.is_in(taken, results["image_id"]))
        written = _without_repeats(written, taken, Rewrite(corpus.location, author), run)
        judged = _with_verdicts(results, written.catalog, taken, corpus.removals)
        change = Change(
            operation="ingest",
            effect=Effect.ADDS,
            counts={"added": len(written.catalog)},
            added=written.files,
            catalog=written.catalog,
            names=_new_names(judged),
        )
        if changed := commit(corpus, change) if len(change.names) else corpus:
            return Admitted(changed, judged)
        corpus = corpus.latest()
    return None


def taken_ids(corpus: Snapshot, readd_removed: bool) -> pa.ChunkedArray:
    """The ids that an ingest must not add."""
    removed = [] if readd_removed else corpus.removals.ids.chunks
    return pa.chunked_array(corpus.stored_ids().chunks + removed, pa.string())


def _lifting_removals(corpus: Snapshot, results: pa.Table) -> Snapshot:
    """Before the commit, or a compaction that followed it could erase the images again."""
    lifting = partial(Removals.lifting, ids=results["image_id"], names=results["name"])
    return replace(corpus, removals=change_removals(corpus.location, corpus.removals, lifting))


def _results(batches: Sequence[Batch], finished: Sequence[BatchResult]) -> pa.Table:
    results = pa.concat_tables(batch.items for batch in batches)
    outcomes = (outcome for part in finished for outcome in part.outcomes)
    for name, values in zip(Outcome._fields, zip(*outcomes, strict=True), strict=True):
        results = results.append_column(name, pa.array(values, pa.string()))
    return results


def _without_repeats(
    written: Written, taken: pa.ChunkedArray, rewrite: Rewrite, run: Run
) -> Written:
    """Rewrite the files that hold an image which an earlier file or the corpus holds too."""
    catalog, ids = written.catalog, written.catalog["image_id"]
    is_first = pc.index_in(ids, ids).to_numpy() == np.arange(len(ids))
    wanted = is_first & ~pc.is_in(ids, taken).to_numpy()
    if wanted.all():
        return written
    spoilt = catalog["file"].filter(~wanted).unique()
    spoilt_names = spoilt.to_pylist()
    is_spoilt = pc.is_in(catalog["file"], spoilt).to_numpy()
    rewritten = run(rewrite, rows_by_file(catalog.filter(wanted & is_spoilt)))
    for name in spoilt_names:
        (rewrite.corpus / name).remove()
    sound = Written(
        [file for file in written.files if file.name not in spoilt_names],
        catalog.filter(~is_spoilt),
    )
    return Written.join([sound, *rewritten])


def _with_verdicts(
    results: pa.Table, added: pa.Table, taken: pa.ChunkedArray, removals: Removals
) -> pa.Table:
    sources = dict(zip(added["image_id"].to_pylist(), added["source"].to_pylist(), strict=True))
    present = {*sources, *taken.filter(pc.invert(pc.is_in(taken, removals.ids))).to_pylist()}
    verdicts = []
    columns = (results[name].to_pylist() for name in ("name", "status", "image_id"))
    unnamed = removals.names_among(results["image_id"], results["name"])
    for name, status, image_id, is_unnamed in zip(*columns, unnamed, strict=True):
        if status != Status.IMAGE:
            verdicts.append(status)
        elif sources.get(image_id) == name:
            verdicts.append("added")
            del sources[image_id]
        else:
            verdicts.append("duplicates" if image_id in present and not is_unnamed else "removed")
    return results.append_column("verdict", pa.array(verdicts, pa.string()))


def _new_names(results: pa.Table) -> pa.Table:
    """A failure that is known already is no news, so a rerun need not make a new version.

    What was removed leaves no record, which would undo a purge.
    """
    fails_again = pc.and_(results["failed_before"], pc.equal(results["verdict"], "failed"))
    # The catalog holds an added image's metadata; here it is kept for the further names.
    metadata = pc.if_else(pc.equal(results["verdict"], "duplicates"), results["metadata"], None)
    names = results.drop_columns("metadata").append_column("metadata", metadata)
    is_news = pc.and_not(pc.not_equal(results["verdict"], "removed"), fails_again)
    return names.select(NAMES.names).filter(is_news).cast(NAMES)
