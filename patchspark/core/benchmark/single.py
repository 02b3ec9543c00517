"""The paper's experiment: every setting searches each image alone, from an empty table."""

import tracemalloc
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from patchspark.core.benchmark.accuracy import Accuracy
from patchspark.core.benchmark.squares import resized
from patchspark.core.search.fold import SearchFold
from patchspark.core.search.found import Found, Tally
from patchspark.core.search.queries import Queries
from patchspark.corpus.reader import ImageRecord
from patchspark.options.search import SearchOptions
from patchspark.scan.fold import Fold

_WARM_UP_SIDE = 48
_LOOSE_EPS = 100.0


@dataclass(frozen=True)
class Measured:
    accuracy: Accuracy = field(default_factory=Accuracy)
    tally: Tally = field(default_factory=Tally)

    def __add__(self, other: "Measured") -> "Measured":
        return Measured(self.accuracy + other.accuracy, self.tally + other.tally)


class SingleImageFold(Fold[list[Measured]]):
    """Sums a score for each setting. The first setting gives the truth.

    Settings take turns on each image, so a change in the machine's load touches them all alike.
    """

    def __init__(self, queries: Queries, settings: Sequence[SearchOptions], k: int) -> None:
        self._searches = [SearchFold(queries, options, k) for options in settings]
        self._excluded, self._warm = queries.excluded, False

    def empty(self) -> list[Measured]:
        return [Measured()] * len(self._searches)

    def seconds_per_pixel(self) -> None:
        return None

    @staticmethod
    def merge(first: list[Measured], second: list[Measured]) -> list[Measured]:
        return [one + other for one, other in zip(first, second, strict=True)]

    def add(self, scores: list[Measured], image: ImageRecord) -> list[Measured]:
        if (self._excluded == image.number).all():
            return scores
        if not self._warm:
            for search in self._searches:
                _warm_up(search, image)
            self._warm = True
        found = [_alone(search, image) for search in self._searches]
        truth = found[0].matches
        return self.merge(scores, [Measured(Accuracy.of(f.matches, truth), f.tally) for f in found])


def peak_bytes(queries: Queries, options: SearchOptions, k: int, image: ImageRecord) -> int:
    """The most memory allocated at once, through Python, NumPy and numba, to search one image.

    Tracing slows the code, so this is a search of its own. The kd-tree gets a loose eps, which
    makes it quick and leaves its trees as they are.
    """
    brief = replace(options, eps=_LOOSE_EPS) if options.method == "kdtree" else options
    _warm_up(SearchFold(queries, brief, k), image)
    tracing = tracemalloc.is_tracing()
    tracemalloc.start()
    try:
        tracemalloc.reset_peak()
        before = tracemalloc.get_traced_memory()[0]
        _alone(SearchFold(queries, brief, k), image)
        return tracemalloc.get_traced_memory()[1] - before
    finally:
        if not tracing:
            tracemalloc.stop()


def _alone(search: SearchFold, image: ImageRecord) -> Found:
    return search.add(search.empty(), image)


def _warm_up(search: SearchFold, image: ImageRecord) -> None:
    """Load the kernels and prepare the queries, which a real search pays for once."""
    _alone(search, resized(image, _WARM_UP_SIDE, _WARM_UP_SIDE))
