"""`--against`: the other collections, kept apart from the corpus where one folder holds another."""

from collections.abc import Sequence
from dataclasses import replace

import pyarrow.compute as pc

from patchspark.core.dedup.pictures import Pictures
from patchspark.corpus.selection import Selection
from patchspark.corpus.table import select
from patchspark.errors import InputError
from patchspark.options.subset import Subset
from patchspark.storage.location import Location, PathLike


def pictures_of(
    corpus: PathLike, subset: Subset, against: PathLike | Sequence[PathLike] | None
) -> Pictures:
    """A file in `data/test` belongs to that, not to `data`, and so is no leak of itself."""
    if isinstance(against, str) or not isinstance(against, Sequence):
        against = [] if against is None else [against]
    elif not against:
        raise InputError("--against names no collection: leave it out to find the copies within")
    places = {place.real(): place for place in map(Location.of, against)}
    if Location.of(corpus).real() in places:
        raise InputError("--against is the corpus itself: leave it out to find the copies within")
    own, others = select(corpus, subset), [select(place, Subset()) for place in places.values()]
    others = [_outside(other, own.corpus) for other in others]
    for other in others:
        own = _outside(own, other.corpus)
    return Pictures(own, others)


def _outside(selection: Selection, folder: Location) -> Selection:
    """Without the files of `folder`, if that lies within the selection's own plain folder."""
    outer, inner = f"{selection.corpus.real()}/", f"{folder.real()}/"
    if selection.version is not None or not inner.startswith(outer):
        return selection
    names, prefix = selection.names(), f"{selection.corpus}/{inner.removeprefix(outer)}"
    names = names.filter(pc.invert(pc.starts_with(names["name"], prefix)))
    if not len(names):
        raise InputError(
            f"every chosen image of {selection.corpus} lies in {folder}, so there is nothing to"
            " compare: leave out --against to find the copies within"
        )
    return replace(selection.having(names["image_id"]), read_names=lambda: names)
