"""Opens a corpus, stored or a plain folder, and chooses images from it."""

import functools
import logging
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from patchspark.corpus.globs import matches, no_match
from patchspark.corpus.names import called
from patchspark.corpus.selection import Selection
from patchspark.corpus.snapshot import Snapshot, is_plain_folder
from patchspark.errors import InputError
from patchspark.options.subset import Subset
from patchspark.storage.location import Location, PathLike

if TYPE_CHECKING:
    from patchspark.corpus.folder import PlainFolder

logger = logging.getLogger(__name__)


class Opened(os.PathLike[str]):
    """A corpus's location that remembers its index, for as long as the corpus stays the same."""

    def __init__(self, location: Location) -> None:
        self.location = location
        self._last: Snapshot | None = None

    def __fspath__(self) -> str:
        return str(self.location)

    def __str__(self) -> str:
        return str(self.location)

    def __reduce__(self) -> tuple:
        return Opened, (self.location,)

    def snapshot(self) -> Snapshot:
        last, now = self._last, Snapshot.open(self.location)
        if last is None or last.state != now.state or last.removals.edition != now.removals.edition:
            self._last = last = now
        return last


def open_corpus(uri: PathLike, version: int | None = None) -> "Snapshot | PlainFolder":
    """For reading."""
    location = Location.of(uri)
    if not is_plain_folder(location):
        if isinstance(uri, Opened) and version is None:
            return uri.snapshot()
        return Snapshot.open(location, version)
    if version is not None:
        raise InputError(f"{location} is a plain folder, with no versions: drop --corpus-version")
    from patchspark.corpus.folder import open_folder

    return open_folder(location)


def select(uri: PathLike, subset: Subset, *, strict: bool = False) -> Selection:
    """The images of the corpus at `uri` that `subset` names. An empty choice is refused.

    A pattern that matches nothing gets a notice, or if `strict` is refused too.
    """
    return select_from(open_corpus(uri, subset.corpus_version), subset, strict=strict)


def select_from(
    corpus: "Snapshot | PlainFolder", subset: Subset, *, strict: bool = False
) -> Selection:
    catalog = corpus.catalog
    if not len(catalog):
        raise InputError(
            f"version {corpus.version} of {corpus.location} holds no images:"
            " add some with `patchspark ingest`"
        )
    included = None
    if subset.include:
        included = corpus.image_names.filter(_matching(corpus.image_names, subset.include, strict))
        if not len(included):
            raise InputError(
                f"--include leaves no image: {no_match(corpus.image_names, subset.include[0])}"
            )
        catalog = called(catalog.filter(_among(catalog, included)), included)
    if subset.exclude:
        names = corpus.image_names
        excluded = names.filter(_matching(names, subset.exclude, strict, may_all_miss=True))
        catalog = catalog.filter(pc.invert(_among(catalog, excluded)))
        _note_other_capitals(names.filter(_among(names, catalog)), subset.exclude)
    if not len(catalog):
        raise InputError(
            f"--include and --exclude leave no image of {corpus.location},"
            f" whose names look like {corpus.catalog['source'][0]}"
        )
    read_names = functools.partial(_selected_names, corpus, included)
    failures = () if isinstance(corpus, Snapshot) else corpus.failures
    selection = Selection(corpus.location, corpus.version, catalog, read_names, failures)
    if subset.images is not None:
        selection = selection.take(selection.shuffled(subset.seed)[: subset.images])
    return selection


def _selected_names(corpus: "Snapshot | PlainFolder", included: pa.Table | None) -> pa.Table:
    return corpus.image_names if included is None else included


def _among(rows: pa.Table, others: pa.Table) -> pa.ChunkedArray:
    return pc.is_in(rows["image_id"], others["image_id"])


def _matching(
    names: pa.Table, globs: Sequence[str], strict: bool, may_all_miss: bool = False
) -> pa.ChunkedArray:
    found = {glob: matches(names, glob) for glob in globs}
    misses = [glob for glob, mask in found.items() if not pc.any(mask).as_py()]
    if strict and misses:
        raise InputError(no_match(names, misses[0]))
    if may_all_miss or len(misses) < len(found):
        for glob in misses:
            logger.warning("A pattern has no effect, as %s", no_match(names, glob))
    return functools.reduce(pc.or_, found.values())


def _note_other_capitals(left: pa.Table, globs: Sequence[str]) -> None:
    for glob in (glob for glob in globs if "[" not in glob):
        if len(alike := left.filter(matches(left, glob, ignore_case=True))):
            logger.warning(f"--exclude {glob} leaves in {alike['name'][0]}: their capitals differ.")
