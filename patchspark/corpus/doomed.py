"""Works out what a `remove` is asked to take, and stops one that would take more than was meant."""

import functools
import re
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from patchspark.corpus.columns import joined
from patchspark.corpus.globs import matches, no_match
from patchspark.corpus.names import image_names
from patchspark.corpus.snapshot import Snapshot
from patchspark.errors import InputError
from patchspark.progress import some_names

_ID = re.compile(r"[0-9a-f]{8,64}")
_LISTED = 20


@dataclass(frozen=True)
class Doomed:
    ids: pa.Array
    """Images that go. One that another writer has deleted is among them, lest it be restored."""
    names: pa.Table
    """The `image_id` and `name` of each name that goes while its image stays."""


def doomed_by_id(corpus: Snapshot, prefixes: Sequence[str]) -> Doomed:
    ids = pa.chunked_array(
        corpus.known_rows["image_id"].chunks + corpus.removals.ids.chunks, pa.string()
    )
    known, found = ids.unique().sort(), []
    for prefix in (given.strip().lower() for given in prefixes):
        if not _ID.fullmatch(prefix):
            raise InputError(f"{prefix!r} is not an image id: give 8 to 64 of its hex digits")
        start, end = (bisect_left(known, edge, key=str) for edge in (prefix, prefix + "g"))
        if start == end:
            raise InputError(f"no image of {corpus.location} has the id {prefix}")
        if end - start > 1:
            raise InputError(f"{end - start} ids start with {prefix}: give more digits")
        found.append(known[start].as_py())
    wanted = pa.array(found, pa.string())
    wanted = wanted.filter(pc.invert(pc.is_in(wanted, corpus.removals.ids)))
    return Doomed(wanted.unique(), corpus.image_names[:0])


def doomed_by_name(corpus: Snapshot, globs: Sequence[str], shared: str | None) -> Doomed:
    ever = image_names(corpus.known_rows, corpus.names())
    for glob in globs:
        if not pc.any(matches(ever, glob)).as_py():
            raise InputError(no_match(corpus.image_names, glob))
        _refuse_a_slip(corpus, glob)
    matched = ever.filter(functools.reduce(pc.or_, (matches(ever, glob) for glob in globs)))
    rows = corpus.known_rows
    is_wanted = pc.is_in(rows["image_id"], matched["image_id"])
    names = corpus.names_of(
        rows.filter(pc.and_not(is_wanted, pc.is_in(rows["image_id"], corpus.removals.ids)))
    )
    is_inside = pc.is_in(*(joined(each["image_id"], each["name"]) for each in (names, matched)))
    inside, outside = names.filter(is_inside), names.filter(pc.invert(is_inside))
    outside = outside.filter(pc.is_in(outside["image_id"], inside["image_id"]))
    if len(outside) and shared is None:
        raise InputError(_shared_names(outside))
    spared = outside if shared == "keep" else outside[:0]
    stays = pc.is_in(inside["image_id"], spared["image_id"])
    return Doomed(inside["image_id"].filter(pc.invert(stays)).unique(), inside.filter(stays))


def _shared_names(outside: pa.Table) -> str:
    return (
        "nothing was removed, as the same images also have names outside the pattern:"
        f" {some_names(sorted(outside['name'].to_pylist()), _LISTED)}. Give --shared remove to"
        " remove them under all their names, or --shared keep to keep them under these"
    )


def _refuse_a_slip(corpus: Snapshot, glob: str) -> None:
    """`*cat*` matches every photo of an ingested `vacation`, which is surely not what was meant."""
    if "/" in glob or "*" not in glob:
        return
    names = corpus.image_names
    names = names.filter(matches(names, glob))
    if len(names["image_id"].unique()) < max(2, len(corpus.catalog)):
        return
    files = pa.table({"seen": pc.replace_substring_regex(names["seen"], "(?s)^.*/", "/")})
    if not pc.all(matches(files, glob)).as_py():
        raise InputError(
            f"{glob} matches every image, through the name of a folder: use 'FOLDER/*' or '*'"
            " if that is meant, or else a narrower pattern"
        )
