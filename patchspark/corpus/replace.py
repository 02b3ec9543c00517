"""Replaces data files by new ones: the step behind `remove` and `compact`."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from patchspark.corpus.columns import joined, no_rows, take_rows
from patchspark.corpus.commit import Change, Run, commit
from patchspark.corpus.files import Author
from patchspark.corpus.names import amended
from patchspark.corpus.protocol import Effect, check_writable
from patchspark.corpus.schema import CATALOG
from patchspark.corpus.snapshot import Snapshot
from patchspark.corpus.writer import Rewrite, Written
from patchspark.errors import PatchsparkError


@dataclass(frozen=True)
class Replacement:
    operation: str
    effect: Effect
    groups: Sequence[Sequence[str]]
    """Files; one task rewrites the rows of each group together."""
    without: pa.Table = field(default_factory=lambda: no_rows(CATALOG))
    """The rows to leave out."""


def replace_files(corpus: Snapshot, replacement: Replacement, run: Run) -> Snapshot | None:
    """Commit the replacement and delete the old files. None if a rival has made it obsolete."""
    check_writable(corpus.location, corpus.state, replacement.effect)
    old = {name for group in replacement.groups for name in group}
    author = Author.here(corpus.manifest.epoch)
    premises = author.epoch, corpus.removals.edition

    def is_obsolete(latest: Snapshot) -> bool:
        is_outdated = (latest.manifest.epoch, latest.removals.edition) != premises
        return is_outdated or not old <= latest.files

    (rows,) = rows_by_file(corpus.data_rows, [sorted(old)])
    staying = without_rows(rows, replacement.without)
    if replacement.operation == "remove":
        staying = corpus.renamed(staying)
    if Effect.ADDS in replacement.effect:
        staying = amended(staying, "source", corpus.names())
    parts = list(filter(len, rows_by_file(staying, replacement.groups)))
    try:
        written = Written.join(run(Rewrite(corpus.location, author), parts))
        change = _change(replacement, old, written)
        while not (changed := commit(corpus, change)):
            if is_obsolete(corpus := corpus.latest()):
                written.discard(corpus.location)
                return None
    except PatchsparkError:
        if is_obsolete(corpus.latest()):
            return None
        raise
    for name in old:
        (corpus.location / name).remove()
    return changed


def each_file(catalog: pa.Table) -> list[list[str]]:
    """A group for each file that the rows lie in."""
    return [[name] for name in catalog["file"].unique().to_pylist()]


def rows_by_file(
    catalog: pa.Table, groups: Sequence[Sequence[str]] | None = None
) -> list[pa.Table]:
    """For each group of files, or else for each file, its rows of the catalog."""
    groups = each_file(catalog) if groups is None else groups
    names = pa.array([name for group in groups for name in group], pa.string())
    places = pc.index_in(catalog["file"], names).fill_null(len(names)).to_numpy()
    order = np.argsort(places, kind="stable")
    ends = np.searchsorted(places[order], np.cumsum([len(group) for group in groups]))
    return [take_rows(catalog, rows) for rows in np.split(order, ends)[:-1]]


def without_rows(rows: pa.Table, unwanted: pa.Table) -> pa.Table:
    ours, theirs = (joined(t["file"], t["row_group"], t["row"]) for t in (rows, unwanted))
    return rows.filter(pc.invert(pc.is_in(ours, theirs)))


def _change(replacement: Replacement, old: set[str], written: Written) -> Change:
    for_good = replacement.operation == "remove"
    ids = replacement.without["image_id"].drop_null().unique().to_pylist()
    departures = [{"image_id": image_id, "removed": for_good} for image_id in ids]
    return Change(
        operation=replacement.operation,
        effect=replacement.effect,
        counts={"removed": len(ids)} if ids else {"files": len(old)},
        added=written.files,
        dropped=old,
        catalog=pa.concat_tables([written.catalog, pa.Table.from_pylist(departures, CATALOG)]),
        ends_epoch=for_good,
    )
