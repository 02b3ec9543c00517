"""Matches as the rows that users see."""

import numpy as np
import pyarrow as pa

from patchspark.matching.matches import Matches, from_place
from patchspark.matching.queries import Queries
from patchspark.matching.space import Space

MATCHES_FILE = "matches.parquet"


def match_rows(
    space: Space, queries: Queries, matches: Matches, labels: list[str] | None
) -> pa.Table:
    """A row for each match. Text columns are dictionary-encoded: see `plain`.

    `labels` names the query images. Without it, queries are known by their number alone.
    """
    query, rank = np.nonzero(matches.found)
    images, rows, cols = from_place(matches.places[query, rank])
    used = np.flatnonzero(np.bincount(images))
    indices = np.searchsorted(used, images).astype(np.int32)
    named = space.selection.catalog.select(["image_id", "source"]).take(used)

    def text(indices: np.ndarray, values: pa.Array) -> pa.Array:
        return pa.DictionaryArray.from_arrays(indices, values.cast(pa.string()))

    asked: dict[str, object] = {"query": queries.images[query]}
    if labels is not None:
        asked = {
            "query_image": text(queries.images[query].astype(np.int32), pa.array(labels)),
            "query_row": queries.rows[query].astype(np.int32),
            "query_col": queries.cols[query].astype(np.int32),
        }
    return pa.table(
        {
            **asked,
            "rank": rank.astype(np.int32),
            "distance": matches.distances[query, rank],
            "image_id": text(indices, named["image_id"].combine_chunks()),
            "source": text(indices, named["source"].combine_chunks()),
            "row": rows.astype(np.int32),
            "col": cols.astype(np.int32),
            "scale": space.scales[images],
        }
    )


def plain(rows: pa.Table) -> pa.Table:
    """The same rows with ordinary strings."""
    encoded = pa.types.is_dictionary
    return rows.cast(
        pa.schema(f.with_type(pa.string()) if encoded(f.type) else f for f in rows.schema)
    )
