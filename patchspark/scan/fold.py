"""The fold over the corpus: the one pattern behind search, priors and gathering pixels."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

import numpy as np

from patchspark.corpus.reader import ImageRecord, Partition
from patchspark.corpus.selection import Selection
from patchspark.engines.base import Engine, Result
from patchspark.progress import Advance, track

Accumulator = TypeVar("Accumulator")


class Fold(Protocol[Accumulator]):
    """Folds images into accumulators that merge in any order. Threads share one instance."""

    def empty(self) -> Accumulator: ...

    def add(self, accumulator: Accumulator, image: ImageRecord) -> Accumulator:
        """May change `accumulator` and return it."""

    def merge(self, first: Accumulator, second: Accumulator) -> Accumulator:
        """May change `first` and return it."""


@dataclass(frozen=True)
class FoldTask(Generic[Accumulator]):
    """Folds one partition."""

    fold: Fold[Accumulator]

    def __call__(self, partition: Partition, advance: Advance) -> Accumulator:
        accumulator = self.fold.empty()
        for image in partition.read():
            accumulator = self.fold.add(accumulator, image)
            advance(image.width * image.height / 1e6)
        return accumulator


def fold_corpus(
    engine: Engine,
    fold: Fold[Accumulator],
    selection: Selection,
    label: str,
    *,
    numbers: np.ndarray | None = None,
    parts_per_worker: int = 4,
) -> Accumulator:
    """Fold the selected images, or those of them with the given `numbers`.

    More parts balance the load better; fewer suit an accumulator that is costly to send.
    """
    partitions = selection.partitions(engine.workers * parts_per_worker, numbers)
    if not partitions:
        return fold.empty()
    with track(label, sum(partition.megapixels for partition in partitions), "MP") as advance:
        return engine.reduce(FoldTask(fold), partitions, fold.merge, advance)


def map_corpus(
    engine: Engine,
    function: Callable[[ImageRecord], Result],
    selection: Selection,
    label: str,
    *,
    numbers: np.ndarray | None = None,
) -> dict[int, Result]:
    """A small result for each image, by image number."""
    fold = _Collect(function)
    return fold_corpus(engine, fold, selection, label, numbers=numbers, parts_per_worker=2)


@dataclass(frozen=True)
class _Collect(Generic[Result]):
    function: Callable[[ImageRecord], Result]

    def empty(self) -> dict[int, Result]:
        return {}

    def add(self, accumulator: dict[int, Result], image: ImageRecord) -> dict[int, Result]:
        accumulator[image.number] = self.function(image)
        return accumulator

    def merge(self, first: dict[int, Result], second: dict[int, Result]) -> dict[int, Result]:
        first.update(second)
        return first
