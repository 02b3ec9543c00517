"""Recognises the URLs that a corpus of format 1 knows by names with their tokens in them."""

import pyarrow as pa
import pyarrow.compute as pc

from patchspark.corpus.schema import Status
from patchspark.corpus.snapshot import Snapshot
from patchspark.corpus.sources.secrets import without_login


def under_stored_names(corpus: Snapshot, items: pa.Table) -> pa.Table:
    """Otherwise a rerun would fetch them all again, and fail on those that have expired."""
    is_masked = pc.and_(items["file"].is_null(), pc.match_substring(items["name"], "=~"))
    if not pc.any(is_masked).as_py() or not len(names := corpus.names()):
        return items
    fetched = names["name"].filter(pc.equal(names["status"], Status.IMAGE.value))
    unmasked = pa.array(map(without_login, items["url"].to_pylist()), pa.large_string())
    stored = pc.if_else(pc.is_in(unmasked, fetched), unmasked, items["name"])
    return items.set_column(0, "name", stored)
