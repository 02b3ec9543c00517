"""Leaves out the copies that a `dedup` run found, but never the last one that was selected."""

import logging
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from patchspark.corpus.columns import take_rows
from patchspark.corpus.selection import Selection
from patchspark.errors import InputError
from patchspark.storage.location import Location, PathLike
from patchspark.storage.output import read_checked, read_run

logger = logging.getLogger(__name__)

_GROUPS_FILE = "groups.parquet"


def without_copies(
    selection: Selection, names: pa.Table, results: PathLike | Sequence[PathLike]
) -> pa.Table:
    """The rows of `names` that stay. Images are known by id, so their files may have moved."""
    if isinstance(results, str) or not isinstance(results, Sequence):
        results = [results]
    kept = np.arange(len(names))
    for result in map(Location.of, results):
        kept = np.intersect1d(kept, _kept(selection, names, result))
        if not len(kept):
            raise InputError(
                f"--without {result} leaves no image: each has a copy in the other corpus"
            )
    return take_rows(names, kept)


def _kept(selection: Selection, names: pa.Table, result: Location) -> np.ndarray:
    run = read_run(result)
    if run["verb"] != "dedup":
        raise InputError(f"{result} is a result of `{run['verb']}`: --without takes one of `dedup`")
    stored = pq.ParquetFile(pa.BufferReader(read_checked(result, _GROUPS_FILE)))
    rows = stored.read(["group", "image_id", "source", "keep", "collection"]).to_pylist()
    others = {(row["image_id"], row["source"]) for row in rows if row["collection"] == "against"}
    rows = [row for row in rows if row["collection"] == "corpus"]
    described = selection.catalog
    images = {
        image["image_id"]: (image["width"] * image["height"], image["bytes"])
        for image in described.select(["image_id", "width", "height", "bytes"]).to_pylist()
    }
    present = [row for row in rows if row["image_id"] in images]
    if rows and not present and run.get("corpus") != str(selection.corpus):
        raise InputError(f"{result} is about other images, those of {run.get('corpus')}")
    pairs = list(zip(names["image_id"].to_pylist(), names["name"].to_pylist(), strict=True))
    if "leaked" in run["summary"]:  # With --against, the copies that stay are the other side's.
        listed = {row["image_id"] for row in present if not row["keep"]}
        keepers = others if selection.version is None else set()  # It may lie inside the folder.
    else:
        listed, keepers = {row["image_id"] for row in present}, _keepers(present, images, pairs)
    return np.flatnonzero([pair[0] not in listed or pair in keepers for pair in pairs])


def _keepers(
    rows: list[dict], sizes: dict[str, tuple[int, int]], pairs: list[tuple[str, str]]
) -> set[tuple[str, str]]:
    """One id and name of each group: its keeper's, or without that its largest image's."""
    groups = defaultdict(list)
    for row in rows:
        groups[row["group"]].append(row)
    selected, first_names = set(pairs), dict(reversed(pairs))
    keepers, stand_ins = set(), []
    for members in groups.values():
        best = max(members, key=lambda row: (row["keep"], sizes[row["image_id"]]))
        image_id, name = best["image_id"], best["source"]
        if (image_id, name) not in selected:
            name = first_names[image_id]
        keepers.add((image_id, name))
        if not best["keep"]:
            stand_ins.append(name)
    if stand_ins:
        logger.warning(
            f"Groups whose keeper is not among these images: {len(stand_ins):,}. The largest copy"
            f" is written in its place, such as {stand_ins[0]}."
        )
    return keepers
