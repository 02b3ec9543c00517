"""Cuts a pass into batches as it goes, sized by the speed that it has shown so far."""

import time
from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from patchspark.corpus.columns import numbers_in
from patchspark.corpus.reader import Partition, pixel_counts
from patchspark.corpus.selection import Selection
from patchspark.engines.base import Engine

_PIXELS_PER_IMAGE = 20_000
"""Opening an image, however small, costs about as much as this many more pixels."""
_SHORTEST_PART_SECONDS = {"threads": 0.1, "spark": 0.5}
_USUAL_PART_SECONDS = 3.0
_LONGEST_PART_SECONDS = 60.0
_MOST_GROWTH = 16


class Lap(NamedTuple):
    """What one batch took, and what it held."""

    core_seconds: float
    pixels: int
    images: int

    @property
    def work(self) -> int:
        return self.pixels + self.images * _PIXELS_PER_IMAGE


def steady_rate(laps: Sequence[Lap]) -> float:
    """Core-seconds for a pixel. The first batch pays for warming up, so it counts only if alone."""
    warm = laps[1:] or laps
    return sum(lap.core_seconds for lap in warm) / max(sum(lap.pixels for lap in warm), 1)


class Pacer:
    """A batch has a part of about equal pixels for each worker.

    Parts lengthen as a pass goes on, so that scheduling and merging cost ever less, and shorten
    near its end, so that the workers finish together.
    """

    def __init__(
        self, engine: Engine, selection: Selection, numbers: np.ndarray, guess: float | None
    ) -> None:
        """`guess` is the core-seconds for a pixel. Without one, the first parts are one image."""
        self._engine, self._selection, self._guess = engine, selection, guess
        self._order = self._pixels = numbers
        if len(numbers):
            stored = selection.partitions(1, numbers)[0].entries
            self._order, self._pixels = numbers_in(stored["number"]), pixel_counts(stored)
        self._ends = np.concatenate([[0], np.cumsum(self._pixels + _PIXELS_PER_IMAGE)])
        self._running: deque[slice] = deque()
        self._started = time.monotonic()
        self.laps: list[Lap] = []
        self.is_done = False

    def batches(self) -> Iterator[list[Partition]]:
        first = 0
        while first < len(self._order):
            workers = self._engine.workers
            wanted = self._batch_work(self._ends[-1] - self._ends[first], workers)
            stop = int(np.searchsorted(self._ends, self._ends[first] + wanted))
            stop = min(max(stop, first + workers), len(self._order))
            self._running.append(slice(first, stop))
            yield self._selection.partitions(workers, self._order[first:stop])
            first = stop

    def finish_batch(self, core_seconds: float) -> np.ndarray:
        """Learn from the oldest running batch, and give the numbers of its images."""
        batch = self._running.popleft()
        pixels = self._pixels[batch]
        self.laps.append(Lap(core_seconds, int(pixels.sum()), len(pixels)))
        self.is_done = batch.stop == len(self._order)
        return self._order[batch]

    def _batch_work(self, left: float, workers: int) -> float:
        if recent := self.laps[-2:]:
            work = sum(lap.work for lap in recent)
            each_second = workers * work / max(sum(lap.core_seconds for lap in recent), 1e-9)
            elapsed, most = time.monotonic() - self._started, float(_MOST_GROWTH * work)
            part = min(max(_USUAL_PART_SECONDS, elapsed / 20), _LONGEST_PART_SECONDS)
        elif self._guess:
            each_second, part, most = workers / self._guess, _USUAL_PART_SECONDS / 2, left
        else:
            return 0
        if workers > 1:
            shortest = _SHORTEST_PART_SECONDS.get(self._engine.name, part)
            part = min(part, max(left / each_second / 3, shortest))
        return min(part * each_second, most)
