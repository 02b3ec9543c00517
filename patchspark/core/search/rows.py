"""Matches as the rows that users see."""

import json
from typing import Any

import numpy as np
import pyarrow as pa

from patchspark.core.search.matches import Matches, from_place
from patchspark.core.search.queries import Queries
from patchspark.core.search.space import Space
from patchspark.corpus.columns import integers, number_column, take_rows, text_column

MATCHES_FILE = "matches.parquet"
_SETTINGS_KEY = b"patchspark"
_CARRIED = ("patch_size", "max_side", "feature", "sigma", "metric")


def match_rows(
    space: Space, queries: Queries, matches: Matches, labels: list[str] | None
) -> pa.Table:
    """A row for each match. Text columns are dictionary-encoded: see `plain`.

    `labels` names the query images. Without it, queries are known by their number alone.
    """
    query, rank = np.nonzero(matches.found)
    images, rows, cols = from_place(matches.places[query, rank])
    used = np.flatnonzero(np.bincount(images))
    indices = np.searchsorted(used, images)
    named = take_rows(space.selection.catalog.select(["image_id", "source"]), used)

    def text(indices: np.ndarray, values: pa.Array) -> pa.Array:
        return pa.DictionaryArray.from_arrays(_small(indices), values.cast(pa.string()))

    asked = {"query": integers(queries.images[query])}
    if labels is not None:
        first, last = queries.images.min(), queries.images.max()
        asked = {
            "query_image": text(
                queries.images[query] - first, text_column(labels[first : last + 1])
            ),
            "query_row": _small(queries.rows[query]),
            "query_col": _small(queries.cols[query]),
        }
    columns = asked | {
        "rank": _small(rank),
        "distance": number_column(matches.distances[query, rank], np.float64),
        "image_id": text(indices, named["image_id"].combine_chunks()),
        "source": text(indices, named["source"].combine_chunks()),
        "row": _small(rows),
        "col": _small(cols),
        "scale": number_column(space.scales[images], np.float64),
    }
    settings = {name: space.options.record()[name] for name in _CARRIED}
    metadata = {_SETTINGS_KEY: json.dumps(settings, default=int)}
    return pa.Table.from_arrays(list(columns.values()), list(columns), metadata=metadata)


def settings_of(rows: pa.Table) -> dict[str, Any]:
    """The settings that give the rows their meaning. Empty if the table has lost them."""
    return dict(json.loads((rows.schema.metadata or {}).get(_SETTINGS_KEY, "{}")))


def _small(values: np.ndarray) -> pa.Array:
    return number_column(values, np.int32)


def plain(rows: pa.Table) -> pa.Table:
    """The same rows with ordinary strings."""
    encoded = pa.types.is_dictionary
    columns = [f.with_type(pa.string()) if encoded(f.type) else f for f in rows.schema]
    return rows.cast(pa.schema(columns, rows.schema.metadata))
