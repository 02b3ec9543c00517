"""Cuts a scan into batches as it goes, sized by the speed that it has shown so far."""

import time
from collections import deque
from collections.abc import Iterator

import numpy as np

from patchspark.corpus.columns import numbers_in
from patchspark.corpus.reader import Partition, pixel_counts
from patchspark.corpus.selection import Selection
from patchspark.engines.base import Engine

_SHORTEST_PART_SECONDS = 0.5
_USUAL_PART_SECONDS = 3.0
_LONGEST_PART_SECONDS = 60.0
_MOST_GROWTH = 16


class Pacer:
    """A batch has a part of about equal pixels for each worker.

    Parts lengthen as a scan goes on, so that scheduling and merging cost ever less, and shorten
    near its end, so that the workers finish together. A short scan is a single batch.
    """

    def __init__(
        self, engine: Engine, selection: Selection, numbers: np.ndarray, guess: float | None
    ) -> None:
        """`guess` is the core-seconds for a pixel. Without one, the first parts are one image."""
        self._engine, self._selection, self._guess = engine, selection, guess
        stored = selection.partitions(1, numbers)[0].entries
        self._order = numbers_in(stored["number"])
        self._ends = np.concatenate([[0], np.cumsum(pixel_counts(stored))])
        self._running: deque[tuple[int, int]] = deque()
        self._measured: list[tuple[float, int]] = []
        """The core-seconds and the pixels of each finished batch."""
        self._left = self.pixels = int(self._ends[-1])
        self._started = time.monotonic()

    def batches(self) -> Iterator[list[Partition]]:
        first = 0
        while first < len(self._order):
            workers = self._engine.workers
            wanted = self._batch_pixels(self.pixels - self._ends[first], workers)
            stop = int(np.searchsorted(self._ends, self._ends[first] + wanted))
            stop = min(max(stop, first + workers), len(self._order))
            self._running.append((first, stop))
            yield self._selection.partitions(workers, self._order[first:stop])
            first = stop

    def finish_batch(self, core_seconds: float) -> np.ndarray:
        """Learn from the oldest running batch, and give the numbers of its images."""
        first, stop = self._running.popleft()
        pixels = int(self._ends[stop] - self._ends[first])
        self._measured.append((core_seconds, pixels))
        self._left -= pixels
        return self._order[first:stop]

    def seconds_left(self) -> float | None:
        """None until there is enough to go by. The first batch pays for compiling, and is not."""
        seconds, pixels = np.sum([(0, 0), *self._measured[1:]], axis=0) / self._engine.workers
        if seconds < _SHORTEST_PART_SECONDS:
            return None
        return float(self._left * seconds / pixels / self._engine.workers)

    def _batch_pixels(self, left: float, workers: int) -> float:
        if not self._measured:
            return workers * _USUAL_PART_SECONDS / 2 / self._guess if self._guess else 0
        seconds, pixels = np.sum(self._measured[-2:], axis=0)
        each_second = workers * pixels / max(seconds, 1e-9)
        elapsed = time.monotonic() - self._started
        part = min(max(_USUAL_PART_SECONDS, elapsed / 20), _LONGEST_PART_SECONDS)
        part = min(part, max(left / each_second / 2, _SHORTEST_PART_SECONDS))
        return min(part * each_second, _MOST_GROWTH * pixels)
