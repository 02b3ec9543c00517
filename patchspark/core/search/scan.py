"""Runs a search's fold over the corpus, in batches that share their thresholds."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from patchspark.core.search.fold import SearchFold
from patchspark.core.search.found import Found, Tally
from patchspark.core.search.matches import Matches
from patchspark.core.search.pacing import Pacer
from patchspark.core.search.queries import Queries
from patchspark.core.search.space import Space
from patchspark.corpus.reader import ImageRecord, Partition
from patchspark.engines.base import Engine
from patchspark.options.search import SearchOptions
from patchspark.progress import Advance, track
from patchspark.scan.fold import FoldTask

_POOLING_SECONDS = 0.4


class Assignment(NamedTuple):
    partition: Partition
    thresholds: np.ndarray | None
    """Those of all the workers' matches so far, which are tighter than any one worker's."""


class _ScanTask:
    """Searches partitions, each starting from the best matches that this process has seen.

    Only its first is then searched without thresholds. This is safe because a merge counts a
    repeated match once.
    """

    def __init__(self, search: SearchFold, start: Matches | None) -> None:
        self.search, self._best = search, start
        self.threads: set[int] = set()

    def __call__(self, assignment: Assignment, advance: Advance) -> Found:
        self.threads.add(threading.get_ident())
        if assignment.thresholds is not None:
            self.pool(
                Matches.empty(len(assignment.thresholds), self.search.k, assignment.thresholds)
            )
        found = FoldTask(_PoolingFold(self))(assignment.partition, advance)
        self.pool(found.matches)
        return found

    def best(self) -> Found:
        """A table of the caller's own to search into."""
        best = self._best
        return Found(best.copy()) if best else self.search.empty()

    def pool(self, matches: Matches) -> Matches:
        """Add to the best matches, and give them. A race between threads loses only a hint."""
        best = self._best
        self._best = pooled = best.merge(matches) if best else matches.copy()
        return pooled


class _PoolingFold:
    """The fold of one partition, which now and then trades matches with the other threads."""

    def __init__(self, task: _ScanTask) -> None:
        self._task, self._pooled_at = task, time.monotonic()

    def empty(self) -> Found:
        return self._task.best()

    def add(self, found: Found, image: ImageRecord) -> Found:
        found = self._task.search.add(found, image)
        if len(self._task.threads) > 1 and time.monotonic() - self._pooled_at > _POOLING_SECONDS:
            found = replace(found, matches=self._task.pool(found.matches).copy())
            self._pooled_at = time.monotonic()
        return found

    def merge(self, first: Found, second: Found) -> Found:
        return first.merge(second)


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
    task = _ScanTask(SearchFold(queries, space.options, space.k), start)
    if not pending.any():
        return found or replace(task.best(), tally=Tally(finished_at=time.time()))
    pacer = Pacer(engine, space.selection, np.flatnonzero(pending), _guess(space.options, queries))

    def assignments() -> Iterator[list[Assignment]]:
        for partitions in pacer.batches():
            thresholds = found.matches.thresholds.copy() if found else None
            yield [Assignment(partition, thresholds) for partition in partitions]

    with (
        track(label, pacer.pixels / 1e6, "MP") as advance,
        closing(engine.reduce_batches(task, assignments(), Found.merge, advance)) as batches,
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
