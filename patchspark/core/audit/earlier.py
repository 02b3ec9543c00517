"""`--since`: what an audit keeps for a later one, which then searches only what is new."""

import io
import logging
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np

from patchspark.core.audit.fold import TRACING
from patchspark.core.audit.queries import Query
from patchspark.core.audit.regions import OWN_IMAGE, Region, from_array, to_array
from patchspark.corpus.selection import Selection
from patchspark.errors import InputError
from patchspark.options.audit import AuditOptions
from patchspark.storage.location import PathLike
from patchspark.storage.output import read_checked, read_run

logger = logging.getLogger(__name__)

STATE_FILE = "traced.npz"
_FORMAT = 1


def state_bytes(
    queries: Mapping[int, Query],
    regions: Sequence[Region],
    selection: Selection,
    skipped: Collection[str],
) -> bytes:
    """The searched images, the queries and their regions. Twins and clones are found afresh."""
    ids, stream = selection.catalog["image_id"].to_pylist(), io.BytesIO()
    np.savez_compressed(
        stream,
        format=[_FORMAT, TRACING],
        images=np.array(["" if image_id in skipped else image_id for image_id in ids], "S64"),
        numbers=list(queries),
        digests=np.array([query.digest for query in queries.values()], "S64"),
        regions=to_array([r for r in regions if not r.identical and r.source != OWN_IMAGE]),
    )
    return stream.getvalue()


class Earlier:
    """An earlier audit, with its images numbered as they are in `selection`."""

    def __init__(self, folder: PathLike, selection: Selection, options: AuditOptions) -> None:
        run = read_run(folder)
        if run.get("verb") != "audit" or STATE_FILE not in run.get("files", ()):
            raise InputError(f"{folder} holds no audit that can be updated: run without --since")
        for name, value in options.record().items():
            before = run["options"].get(name)
            if name != "clones" and not np.array_equal(before, value):
                raise InputError(
                    f"the audit in {folder} had {name} {before}, not {value}:"
                    " give the same options, or run without --since"
                )
        state = np.load(io.BytesIO(read_checked(folder, STATE_FILE)), allow_pickle=False)
        stored_format, tracing = state["format"].tolist()
        if stored_format > _FORMAT:
            raise InputError(f"a newer patchspark made {folder}: upgrade, or run without --since")
        self.new_images = np.arange(len(selection))
        self._regions: dict[str, list[Region]] = {}
        if tracing != TRACING:
            logger.warning(f"{folder} is from another version, so every image is searched anew.")
            return
        ids, searched = np.array(selection.catalog["image_id"].to_pylist(), "S64"), state["images"]
        self.new_images = np.flatnonzero(~np.isin(ids, searched))
        by_query = defaultdict(list)
        for region in from_array(state["regions"]):
            source = int(np.searchsorted(ids, searched[region.source]))
            if searched[region.source] in ids[source : source + 1]:
                by_query[region.query].append(region._replace(source=source))
        pairs = zip(state["digests"].astype(str).tolist(), state["numbers"].tolist(), strict=True)
        self._regions = {digest: by_query[number] for digest, number in pairs}

    def knows(self, query: Query) -> bool:
        return query.digest in self._regions

    def regions_of(self, queries: Iterable[Query]) -> list[Region]:
        """Of known queries, in the images that are still there."""
        return [r._replace(query=q.number) for q in queries for r in self._regions[q.digest]]
