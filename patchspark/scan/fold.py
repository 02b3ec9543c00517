"""The fold: what a pass over a corpus does with each image, and how its pieces join."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from patchspark.corpus.reader import ImageRecord, Partition
from patchspark.engines.base import Engine, Result
from patchspark.errors import UndecodableImageError
from patchspark.imaging.header import UnreadableImageError
from patchspark.progress import Advance

Accumulator = TypeVar("Accumulator")


class Fold(ABC, Generic[Accumulator]):
    """Folds images into accumulators that merge in any order.

    A task runs `start`, `add` for each image of its part, and `finish`. The tasks of one process
    share one instance, so it may keep what it has prepared or learnt; what belongs to one part,
    such as images that wait for a GPU, goes in the accumulator.
    """

    @abstractmethod
    def empty(self) -> Accumulator: ...

    @abstractmethod
    def add(self, accumulator: Accumulator, image: ImageRecord, /) -> Accumulator:
        """May change `accumulator` and return it. Decode first: a failure there skips the image."""

    @abstractmethod
    def merge(self, first: Accumulator, second: Accumulator, /) -> Accumulator:
        """May change `first` and return it. Spark ships it often: in a large fold, be static."""

    def finish(self, accumulator: Accumulator, /) -> Accumulator:
        """Do the work that `add` put off."""
        return accumulator

    def hint(self, total: Accumulator, /) -> Any:
        """What later parts gain from knowing of all the earlier ones, such as thresholds."""
        return None

    def start(self, hint: Any, /) -> Accumulator:
        """A part's first accumulator. The hint is None until a batch has finished."""
        return self.empty()

    def expect(self, pixels: float, engine: Engine, /) -> None:
        """Told, before a pass, how many pixels are left in the whole job and what will run it."""

    def seconds_per_pixel(self) -> float | None:
        """A rough guess, which sizes the first batches. With None they start at one image."""
        return 2e-7

    def identity(self) -> Sequence[Any] | None:
        """The JSON values and arrays that, with the images, decide the result.

        A fold that has one is checkpointed, through `to_arrays` and `from_arrays`.
        """
        return None

    def to_arrays(self, total: Accumulator, /) -> Mapping[str, Any]:
        raise NotImplementedError

    def from_arrays(self, arrays: Mapping[str, np.ndarray], /) -> Accumulator:
        raise NotImplementedError


@dataclass(frozen=True)
class Collect(Fold[dict[int, Result]]):
    """A small result for each image, by image number."""

    function: Callable[[ImageRecord], Result]

    def empty(self) -> dict[int, Result]:
        return {}

    def add(self, results: dict[int, Result], image: ImageRecord) -> dict[int, Result]:
        results[image.number] = self.function(image)
        return results

    @staticmethod
    def merge(first: dict[int, Result], second: dict[int, Result]) -> dict[int, Result]:
        first.update(second)
        return first


class Part(NamedTuple):
    partition: Partition
    hint: Any


class Folded(NamedTuple):
    """What one or more parts gave."""

    accumulator: Any
    core_seconds: float
    skipped: list[int]
    """The numbers of the images that could not be decoded."""


def fold_part(fold: Fold[Any], part: Part, advance: Advance) -> Folded:
    """The one task behind every pass, on every engine."""
    started, skipped = time.perf_counter(), []
    accumulator = fold.start(part.hint)
    for image in part.partition.read():
        try:
            accumulator = fold.add(accumulator, image)
        except (UndecodableImageError, UnreadableImageError):
            skipped.append(image.number)
        advance(image.width * image.height / 1e6)
    return Folded(fold.finish(accumulator), time.perf_counter() - started, skipped)


def merge_parts(merge: Callable[[Any, Any], Any], first: Folded, second: Folded) -> Folded:
    return Folded(
        merge(first.accumulator, second.accumulator),
        first.core_seconds + second.core_seconds,
        first.skipped + second.skipped,
    )
