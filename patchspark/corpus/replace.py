"""Replaces data files by new ones: the step behind `remove` and `compact`."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from patchspark.corpus.columns import take_rows
from patchspark.corpus.commit import Change, Run, commit
from patchspark.corpus.files import Author
from patchspark.corpus.schema import CATALOG
from patchspark.corpus.table import Snapshot
from patchspark.corpus.writer import Rewrite, Written
from patchspark.errors import PatchsparkError


@dataclass(frozen=True)
class Replacement:
    operation: str
    groups: Sequence[Sequence[str]]
    """Files; one task rewrites the images of each group together."""
    without: Collection[str] = ()
    """The ids to leave out."""
    for_good: bool = False
    """Whether those count as removed, so that neither a stray copy nor an ingest revives them."""


def replace_files(corpus: Snapshot, replacement: Replacement, run: Run) -> Snapshot | None:
    """Commit the replacement and delete the old files. None if a rival has made it obsolete."""
    old = {name for group in replacement.groups for name in group}
    author = Author.here(corpus.manifest.epoch)

    def is_obsolete(latest: Snapshot) -> bool:
        return latest.manifest.epoch != author.epoch or not old <= latest.files

    unwanted = pc.is_in(corpus.catalog["image_id"], pa.array(replacement.without, pa.string()))
    parts = rows_by_file(corpus.catalog.filter(pc.invert(unwanted)), replacement.groups)
    leaving = pa.concat_tables(rows_by_file(corpus.catalog.filter(unwanted), [sorted(old)]))
    try:
        written = Written.join(run(Rewrite(corpus.location, author), list(filter(len, parts))))
    except PatchsparkError:
        if is_obsolete(corpus.latest()):
            return None
        raise
    change = _change(replacement, old, written, leaving["image_id"].to_pylist())
    while not (changed := commit(corpus, change)):
        if is_obsolete(corpus := corpus.latest()):
            written.discard(corpus.location)
            return None
    for name in old:
        (corpus.location / name).remove()
    return changed


def rows_by_file(catalog: pa.Table, groups: Sequence[Sequence[str]]) -> list[pa.Table]:
    """For each group of files, its rows of the catalog."""
    names = pa.array([name for group in groups for name in group], pa.string())
    places = pc.index_in(catalog["file"], names).fill_null(len(names)).to_numpy()
    order = np.argsort(places, kind="stable")
    ends = np.searchsorted(places[order], np.cumsum([len(group) for group in groups]))
    return [take_rows(catalog, rows) for rows in np.split(order, ends)[:-1]]


def _change(replacement: Replacement, old: set[str], written: Written, ids: list[str]) -> Change:
    farewells = [{"image_id": image_id, "removed": replacement.for_good} for image_id in ids]
    return Change(
        operation=replacement.operation,
        counts={"removed": len(ids)} if ids else {"files": len(old)},
        added=written.files,
        dropped=old,
        catalog=pa.concat_tables([written.catalog, pa.Table.from_pylist(farewells, CATALOG)]),
        ends_epoch=replacement.for_good,
    )
