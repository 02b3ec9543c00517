"""Records metadata that comes after its photo, as from a sidecar that was added later."""

import json
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from patchspark.corpus.columns import joined
from patchspark.corpus.commit import Change, commit
from patchspark.corpus.schema import AMENDED, NAMES
from patchspark.corpus.snapshot import Snapshot
from patchspark.corpus.sources.metadata import metadata_json


def amend(corpus: Snapshot, items: pa.Table) -> tuple[Snapshot, int]:
    """With the number of stored names that gained or changed a field. No image is read."""
    items = items.select(["name", "stamp", "metadata"])
    items = items.filter(pc.not_equal(items["metadata"], "{}"))
    while len(items) and (records := list(_amendments(corpus, items))):
        names = pa.Table.from_pylist(records, NAMES)
        change = Change(operation="ingest", counts={"amended": len(names)}, names=names)
        if changed := commit(corpus, change):
            return changed, len(names)
        corpus = corpus.latest()
    return corpus, 0


def _amendments(corpus: Snapshot, items: pa.Table) -> Iterator[dict]:
    """A field that a source no longer gives stays, so that a second list takes no licence away."""
    records = corpus.names()
    records = records.filter(pc.is_in(records["name"], items["name"]))[::-1]
    records = records.take(
        pc.index_in(*(joined(each["name"], each["stamp"]) for each in (items, records)))
    )
    stored = corpus.image_names
    places = pc.index_in(*(joined(each["image_id"], each["name"]) for each in (records, stored)))
    known = stored["metadata"].fill_null("{}").take(places)
    differing = records.append_column("old", known).append_column("new", items["metadata"])
    for batch in differing.filter(pc.not_equal(known, items["metadata"])).to_batches(4096):
        for record in batch.to_pylist():
            old = json.loads(record["old"])
            if (merged := old | json.loads(record["new"])) != old:
                yield record | {"reason": AMENDED, "metadata": metadata_json(merged)}
