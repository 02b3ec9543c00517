"""Finds, from the corpus's names, which items need not be read again."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from patchspark.corpus.columns import joined
from patchspark.corpus.ingestion.intake import too_long
from patchspark.corpus.schema import Status
from patchspark.corpus.snapshot import Snapshot
from patchspark.options.ingest import IngestOptions

_SLICES = 16
_SLICE_ROWS = 4096


def split_repeats(items: pa.Table) -> tuple[pa.Table, pa.Table]:
    """The first mention of each item, and the further ones."""
    if pc.count_distinct(items["name"]).as_py() == len(items):
        return items, items[:0]
    keys = _keys(items)
    is_first = pc.index_in(keys, keys).to_numpy() == np.arange(len(items))
    return items.filter(is_first), items.filter(~is_first)


def recall(corpus: Snapshot, items: pa.Table, options: IngestOptions) -> tuple[pa.Table, Counter]:
    """The items to try, and the counts of those that are settled.

    They gain `failed_before`, and `earlier_id` for the image that their name last held.
    """
    # In slices, because the joins make several copies of what they are given.
    step = max(len(items) // _SLICES, _SLICE_ROWS)
    starts = range(0, max(len(items), 1), step)
    parts = [_recall(corpus, items[start : start + step], options) for start in starts]
    return pa.concat_tables(rows for rows, _ in parts), sum((n for _, n in parts), Counter())


def _recall(corpus: Snapshot, items: pa.Table, options: IngestOptions) -> tuple[pa.Table, Counter]:
    names = corpus.names().drop_columns("metadata")
    names = names.filter(pc.is_in(names["name"], items["name"])) if len(names) else names
    newest_first = names.take(np.arange(len(names))[::-1])
    places = pc.index_in(_keys(items), _keys(newest_first)) if len(names) else None
    last = newest_first.select(["name", "status", "image_id", "reason", "path"]).take(
        pa.nulls(len(items), pa.int32()) if places is None else places
    )
    settled = _settled(corpus, last, options)
    # A file that now comes through a folder further up gets a new record, which patterns need.
    is_wider = pc.greater(pc.binary_length(items["path"]), pc.binary_length(last["path"]))
    settled["duplicates"] = settled["duplicates"] & ~is_wider.fill_null(False).to_numpy()
    counts = Counter({name: int(mask.sum()) for name, mask in settled.items()})
    counts["unchanged"] = counts["duplicates"]

    items = items.append_column("failed_before", [_equal(last["status"], Status.FAILED)])
    if counts.total():
        items = items.filter(~np.logical_or.reduce(list(settled.values())))
    images = newest_first.select(["name", "image_id"]).drop_null()
    places = pc.index_in(items["name"], images["name"])
    return items.append_column("earlier_id", images["image_id"].take(places)), counts


def _settled(corpus: Snapshot, last: pa.Table, options: IngestOptions) -> dict[str, np.ndarray]:
    ids, removals, stored = last["image_id"], corpus.removals, corpus.stored_ids()
    is_stored = pc.is_in(ids, stored.filter(pc.is_in(stored, ids))).to_numpy()
    is_removed = pc.is_in(ids, removals.ids).to_numpy()
    is_unnamed = is_stored & removals.names_among(ids, last["name"])
    return {
        "duplicates": is_stored & ~is_unnamed,
        "removed": (is_removed | is_unnamed) & (not options.readd_removed),
        "ignored": _equal(last["status"], Status.IGNORED),
        "filtered": _equal(last["reason"], too_long(options.longest_side or 0)),
    }


def _keys(table: pa.Table) -> pa.ChunkedArray:
    return joined(table["name"], table["stamp"])


def _equal(column: pa.ChunkedArray, text: str) -> np.ndarray:
    return pc.equal(column, str(text)).fill_null(False).to_numpy()
