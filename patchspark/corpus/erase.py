"""Takes what the list of removals names out of the data files, and out of the index."""

import csv
import io

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from patchspark.corpus.columns import flags_in, no_rows
from patchspark.corpus.commit import Change, Run, commit
from patchspark.corpus.index import INDEX_FOLDER
from patchspark.corpus.manifest import Manifest
from patchspark.corpus.protocol import Effect
from patchspark.corpus.replace import Replacement, each_file, replace_files
from patchspark.corpus.salvage import IndexRows
from patchspark.corpus.schema import CATALOG, FAILURES_FOLDER
from patchspark.corpus.snapshot import Snapshot


def unerased(corpus: Snapshot) -> pa.Table:
    """The rows in which a Delta reader still sees a removed image or name.

    There are some after a `remove` was killed, or another writer has put them back.
    """
    if not len(corpus.removals.rows):
        return no_rows(CATALOG)
    rows = corpus.data_rows
    is_renamed = pc.not_equal(rows["source"], corpus.renamed(rows)["source"]).fill_null(False)
    return rows.filter(pc.or_(pc.is_in(rows["image_id"], corpus.removals.ids), is_renamed))


def erase(corpus: Snapshot, run: Run) -> Snapshot:
    while len(rows := unerased(corpus)):
        removed = rows.filter(pc.is_in(rows["image_id"], corpus.removals.ids))
        effect = Effect.DELETES if len(removed) == len(rows) else Effect.DELETES | Effect.ADDS
        replacement = Replacement("remove", effect, each_file(rows), removed)
        corpus = replace_files(corpus, replacement, run) or corpus.latest()
    return corpus


def purge(corpus: Snapshot) -> Snapshot:
    """Write the index afresh without the names and metadata of anything that was removed.

    Every older segment is deleted, so no earlier version can be read afterwards.
    """
    folder = corpus.location / INDEX_FOLDER
    while True:
        # A rival's segment among these follows this version too, so only one of us can commit.
        older = folder.children()
        catalog, names = corpus.indexed, corpus.names()
        gone = _is_removed(corpus, names, "name")
        forgotten = names["name"].filter(gone)
        gone |= flags_in(pc.and_(pc.is_in(names["name"], forgotten), names["image_id"].is_null()))
        is_live = flags_in(pc.is_in(catalog["file"], pa.array(corpus.files, pa.string())))
        stays = is_live | flags_in(catalog["file"].is_null())
        rows = IndexRows(
            catalog.filter(stays | ~_is_removed(corpus, catalog, "source")), names.filter(~gone)
        )
        _delete_failure_lists(corpus, set(forgotten.to_pylist()))
        fresh = Manifest(corpus.manifest.epoch)
        start = Snapshot(corpus.location, corpus.state, fresh, corpus.index, corpus.removals, rows)
        if changed := commit(start, Change(operation="purge", ends_epoch=True)):
            for file in older:
                file.remove()
            return changed
        corpus = corpus.latest()


def _is_removed(corpus: Snapshot, rows: pa.Table, name: str) -> np.ndarray:
    is_image = flags_in(pc.is_in(rows["image_id"], corpus.removals.ids))
    return is_image | corpus.removals.names_among(rows["image_id"], rows[name])


def _delete_failure_lists(corpus: Snapshot, names: set[str]) -> None:
    """Those from a time when one of the names could not be read."""
    for file in (corpus.location / FAILURES_FOLDER).children():
        lines = csv.reader(io.StringIO(file.read_bytes().decode(errors="replace")))
        if any(names.intersection(line) for line in lines):
            file.remove()
