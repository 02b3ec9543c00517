"""Which images train, which are held out, and what a VOCdevkit says of them."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from patchspark.corpus.selection import Selection
from patchspark.errors import InputError


def image_ids(selection: Selection) -> list[str]:
    return list(selection.catalog["image_id"].to_pylist())


def is_held_out(ids: Sequence[str], share: float) -> np.ndarray:
    """A fixed function of the id: as a corpus grows, no image ever changes sides."""
    return np.array([int(image_id[:8], 16) < share * 16**8 for image_id in ids], bool)


def in_splits(selection: Selection, wanted: Sequence[str]) -> Selection:
    """The images of any of the `wanted` splits; with none wanted, all images."""
    if not wanted:
        return selection
    names = [_split_names(metadata) for metadata in _metadata(selection)]
    known = set().union(*names)
    for split in wanted:
        if split not in known:
            fix = f"use one of {', '.join(sorted(known))}" if known else "ingest a VOCdevkit"
            raise InputError(f"no image of the corpus is in the split {split!r}: {fix}")
    return selection.take(np.flatnonzero([not own.isdisjoint(wanted) for own in names]))


def object_counts(selection: Selection) -> list[int | None]:
    counts = (metadata.get("objects") for metadata in _metadata(selection))
    return [count if isinstance(count, int) else None for count in counts]


def _metadata(selection: Selection) -> list[dict[str, Any]]:
    return [json.loads(text or "{}") for text in selection.catalog["metadata"].to_pylist()]


def _split_names(metadata: dict[str, Any]) -> set[str]:
    """Each name that selects this image: for example val, trainval, 2012/val and 2012/trainval."""
    listed = metadata.get("splits")
    # A URL list's own columns end up here too, with values of any type.
    given = [metadata.get("split"), *(listed if isinstance(listed, list) else ())]
    names = {name for name in given if isinstance(name, str) and name}
    if names & {"train", "val"}:
        names.add("trainval")
    if year := metadata.get("year"):
        names |= {f"{year}/{name}" for name in names}
    return names
