"""A search as a fold: each image's patches go into top-k tables, and the tables merge."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from patchspark.corpus.reader import ImageRecord, Partition
from patchspark.engines.base import Engine
from patchspark.errors import InputError
from patchspark.matching.features import Feature
from patchspark.matching.kernels.distance import Tile
from patchspark.matching.kernels.topk import NOWHERE
from patchspark.matching.matches import Matches
from patchspark.matching.methods.base import UNLIMITED, Allowance, Effort, Searcher
from patchspark.matching.methods.choose import limits_of, searcher_for
from patchspark.matching.pacing import Pacer
from patchspark.matching.queries import Queries
from patchspark.matching.space import Space, searched_pixels
from patchspark.matching.tiles import patch_count, strip, tiles_of
from patchspark.options.search import SearchOptions
from patchspark.progress import Advance, track

_POOLING_SECONDS = 0.4


@dataclass(frozen=True)
class Tally:
    """What a scan did. It travels in the fold, so a retried task is counted once."""

    images: int = 0
    patches: int = 0
    distances: int = 0
    cut_short: frozenset[int] = frozenset()
    """The numbers of the images on which the deadline struck."""
    decode_seconds: float = 0.0
    build_seconds: float = 0.0
    """Features, and each method's tables. This and its neighbours are summed over all cores."""
    search_seconds: float = 0.0
    finished_at: float = 0.0
    """When the last image was done, in seconds since the epoch."""

    @property
    def core_seconds(self) -> float:
        return self.decode_seconds + self.build_seconds + self.search_seconds

    def __add__(self, other: "Tally") -> "Tally":
        joined: dict[str, Any] = {
            "cut_short": self.cut_short | other.cut_short,
            "finished_at": max(self.finished_at, other.finished_at),
        }
        counted = (f.name for f in fields(self) if f.name not in joined)
        return Tally(**joined, **{n: getattr(self, n) + getattr(other, n) for n in counted})


@dataclass(frozen=True)
class Found:
    matches: Matches
    tally: Tally = field(default_factory=Tally)

    def merge(self, other: "Found") -> "Found":
        return Found(self.matches.merge(other.matches), self.tally + other.tally)


class Assignment(NamedTuple):
    partition: Partition
    thresholds: np.ndarray | None
    """Those of all the workers' matches so far, which are tighter than any one worker's."""


class SearchFold:
    """Searches images for one block of queries, and is the task that does so for a partition.

    A partition starts from the best matches that this process has seen, so that only its first
    is searched without thresholds, and threads pool theirs as they go. That is safe because a
    merge counts a repeated match once.
    """

    def __init__(
        self, queries: Queries, options: SearchOptions, k: int, start: Matches | None = None
    ) -> None:
        self._queries, self._options, self._k = queries, options, k
        self._feature, self._compiled = Feature.of(options), False
        self._best = start
        self._threads: set[int] = set()

    @cached_property
    def _searcher(self) -> Searcher:
        return searcher_for(self._queries.vectors, self._options)

    def __call__(self, assignment: Assignment, advance: Advance) -> Found:
        if assignment.thresholds is not None:
            self._best = _limited(self.empty().matches, assignment.thresholds[:, None])
        found, due = self.empty(), time.monotonic() + _POOLING_SECONDS
        self._threads.add(threading.get_ident())
        for image in assignment.partition.read():
            found = self.add(found, image)
            advance(image.width * image.height / 1e6)
            if len(self._threads) > 1 and time.monotonic() > due:
                found = replace(found, matches=self._pool(found.matches).copy())
                due = time.monotonic() + _POOLING_SECONDS
        self._pool(found.matches)
        return found

    def _pool(self, matches: Matches) -> Matches:
        """Add to the process's best matches. A race between threads loses only a hint."""
        self._best = pooled = matches.merge(self._best or matches)
        return pooled

    def empty(self) -> Found:
        best = self._best
        return Found(best.copy() if best else Matches.empty(len(self._queries), self._k))

    def merge(self, first: Found, second: Found) -> Found:
        return first.merge(second)

    def add(self, found: Found, image: ImageRecord) -> Found:
        wanted = self._queries.excluded != image.number
        if not wanted.any():
            return found
        started = time.perf_counter()
        prepared = searched_pixels(image, self._feature, self._options)
        decoded = time.perf_counter()
        matches = self._table_for_one_image(found.matches)
        patches = patch_count(prepared.shape[0], prepared.shape[1], self._options.patch_size)
        effort = self._search(prepared, image, patches, wanted, matches)
        tally = Tally(
            images=1,
            patches=patches,
            distances=effort.distances,
            cut_short=frozenset([image.number] if effort.cut_short else []),
            decode_seconds=decoded - started,
            build_seconds=time.perf_counter() - decoded - effort.seconds,
            search_seconds=effort.seconds,
            finished_at=time.time(),
        )
        if matches is not found.matches:
            matches = found.matches.merge(matches)
        return Found(matches, found.tally + tally)

    def _table_for_one_image(self, best: Matches) -> Matches:
        """The running table itself, unless each image needs its own."""
        options = self._options
        k = min(self._k, options.per_source or self._k)
        # What a budget buys must not depend on the images that came before.
        if options.budget and not options.uses_lsh:
            return Matches.empty(len(self._queries), k)
        return Matches.empty(len(self._queries), k, best.thresholds) if k < self._k else best

    def _compile(self, tile: Tile) -> None:
        """Run the kernels once for nothing, so that no deadline pays for compiling them."""
        count = len(self._queries)
        allowance = Allowance((np.arange(count) == 0).astype(np.int64), np.inf)
        self._searcher.search(strip(tile, 0, 1), Matches.empty(count, 1), allowance)
        self._compiled = True

    def _search(
        self,
        prepared: np.ndarray,
        image: ImageRecord,
        patches: int,
        wanted: np.ndarray,
        matches: Matches,
    ) -> Effort:
        """Search tile by tile, sharing out the image's budget and deadline by area."""
        budget, deadline = limits_of(self._options, patches)
        effort, remaining = Effort(), patches
        for tile in tiles_of(prepared, image.number, self._feature, self._options):
            if tile.size**2 * tile.planes.shape[2] != self._queries.vectors.shape[1]:
                raise InputError(f"the feature of {image.source} has other channels than the query")
            if deadline < np.inf and not self._compiled:
                self._compile(tile)
            share = tile.rows * tile.cols / remaining
            remaining -= tile.rows * tile.cols
            distances = UNLIMITED if budget is None else round(budget * share)
            budget = None if budget is None else budget - distances
            # Nothing here can enter a table that is full of perfect matches from earlier places.
            unbeatable = (matches.thresholds == 0) & (matches.places[:, -1] < tile.origin)
            allowance = Allowance(
                np.where(wanted & ~unbeatable, distances, 0), (deadline - effort.seconds) * share
            )
            if allowance.distances.any():
                effort.add(self._searcher.search(tile, matches, allowance))
        return effort


def _limited(matches: Matches, thresholds: np.ndarray) -> Matches:
    """Empty the slots that are beyond the thresholds, and let nothing so far in again."""
    places = np.where(matches.distances > thresholds, NOWHERE, matches.places)
    return Matches(np.minimum(matches.distances, thresholds), places)


@dataclass(frozen=True)
class Progress:
    """A scan that may be unfinished."""

    found: Found
    pending: np.ndarray
    """By image number, whether it is still to be searched."""


class Checkpoint(Protocol):
    def load(self) -> Progress | None:
        """How far an earlier attempt at this very scan came."""

    def save(self, progress: Progress) -> None:
        """Called after every batch."""


def scan(
    engine: Engine,
    space: Space,
    queries: Queries,
    *,
    numbers: np.ndarray | None = None,
    start: Matches | None = None,
    label: str = "Searching",
    checkpoint: Checkpoint | None = None,
    forecast: Callable[[float], None] | None = None,
) -> Found:
    """Each query's best matches among the images, or among those with the given `numbers`.

    `start` holds matches already known, from other images. They stay in the result unless beaten.
    `forecast` is told the seconds that are left, whenever the scan has a new figure.
    """
    pending = np.zeros(len(space.selection), bool)
    pending[slice(None) if numbers is None else numbers] = True
    found: Found | None = None
    if saved := checkpoint and checkpoint.load():
        found, pending, start = saved.found, saved.pending, saved.found.matches
    fold = SearchFold(queries, space.options, space.k, start)
    if not pending.any():
        return found or replace(fold.empty(), tally=Tally(finished_at=time.time()))
    pacer = Pacer(engine, space.selection, np.flatnonzero(pending), _guess(space.options, queries))

    def assignments() -> Iterator[list[Assignment]]:
        for partitions in pacer.batches():
            thresholds = found.matches.thresholds.copy() if found else None
            yield [Assignment(partition, thresholds) for partition in partitions]

    with (
        track(label, pacer.pixels / 1e6, "MP") as advance,
        closing(engine.reduce_batches(fold, assignments(), Found.merge, advance)) as batches,
    ):
        for batch in batches:
            found = found.merge(batch) if found else batch
            pending[pacer.finish_batch(batch.tally.core_seconds)] = False
            if checkpoint:
                checkpoint.save(Progress(found, pending))
            if forecast and (left := pacer.seconds_left()):
                forecast(left)
    assert found
    return found


def _guess(options: SearchOptions, queries: Queries) -> float | None:
    """Roughly the core-seconds for a pixel. A user's feature could take any time."""
    if ":" in options.feature:
        return None
    usual = 50e-9 + 0.5e-12 * queries.vectors.size
    return usual if (options.method, options.metric) == ("exact", "l2") else 10 * usual
