"""Checks candidates on their pixels, best first, until each picture is placed or given up."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from patchspark.core.dedup.candidates import MOST_CANDIDATES, places_in_runs
from patchspark.core.dedup.pictures import Pictures, Places
from patchspark.core.dedup.shelf import Shelf
from patchspark.core.dedup.verdict import Likeness
from patchspark.core.keypoints.geometry import apply, corners, inverse
from patchspark.engines.base import Engine
from patchspark.progress import Advance, track

Pair = tuple[int, int]

_ROUNDS = (1, 2, 3, 5, MOST_CANDIDATES)
"""Up to which of its candidates a picture goes in each round."""
_MOST_FAILURES = 3
_MOST_PAIRS = 256


@dataclass
class Links:
    """What is known of pairs of pictures. The lower number of a pair comes first."""

    pictures: Pictures
    accepts: Callable[[Likeness], bool]
    found: dict[Pair, Likeness] = field(default_factory=dict)
    spare: dict[Pair, np.ndarray] = field(default_factory=dict)
    """The transforms of candidates that were not checked, being linked through others already."""
    checks: int = 0
    _linked: DisjointSet = field(default_factory=DisjointSet)
    _failed: dict[Pair, list[np.ndarray]] = field(default_factory=dict)

    def components(self) -> list[list[int]]:
        """The sets of pictures that links connect. They are not yet groups."""
        return sorted(sorted(subset) for subset in self._linked.subsets())

    def check(self, engine: Engine, candidates: np.ndarray, *, one_each: bool = False) -> None:
        """`candidates` are in the order of `best_of_each`. With `one_each`, one link is enough."""
        ranks, failures = places_in_runs(candidates["first"]), np.zeros(len(self.pictures), int)
        with track("Checking", len(candidates), "pairs") as advance:
            for start, stop in zip((0, *_ROUNDS), _ROUNDS, strict=False):
                due = candidates[(ranks >= start) & (ranks < stop)]
                wanted: dict[Pair, np.ndarray] = {}
                for first, pair, matrix in _ordered(due[failures[due["first"]] < _MOST_FAILURES]):
                    if self._is_tried(pair, matrix):
                        failures[first] += 1
                    elif one_each and first in self._linked:
                        continue
                    elif all(n in self._linked for n in pair) and self._linked.connected(*pair):
                        self.spare.setdefault(pair, matrix)
                    else:
                        wanted.setdefault(pair, matrix)
                advance(len(wanted) - len(due))
                for pair, likeness in self._compared(engine, wanted, advance):
                    if likeness and self.accepts(likeness):
                        self._link(pair, likeness)
                    else:
                        self._failed.setdefault(pair, []).append(wanted[pair])
                        failures[list(pair)] += likeness is None

    def _link(self, pair: Pair, likeness: Likeness) -> None:
        self.found[pair] = likeness
        for number in pair:
            self._linked.add(number)
        self._linked.merge(*pair)

    def _is_tried(self, pair: Pair, matrix: np.ndarray) -> bool:
        if pair not in self._failed:
            return False
        shape, other = self.pictures.shapes[list(pair)]
        points = corners(np.array([(0, 0), shape]))
        gaps = (np.abs(apply(matrix - tried, points)).max() for tried in self._failed[pair])
        return min(gaps) < 0.03 * other.max()

    def _compared(
        self, engine: Engine, wanted: dict[Pair, np.ndarray], advance: Advance
    ) -> list[tuple[Pair, Likeness | None]]:
        pairs = sorted(wanted)
        size = int(np.clip(len(pairs) / (4 * engine.workers), 8, _MOST_PAIRS))
        blocks = [pairs[start : start + size] for start in range(0, len(pairs), size)]
        parts = [(self.pictures.places(np.unique(b)), [(*p, wanted[p]) for p in b]) for b in blocks]
        self.checks += len(pairs)
        found = (likeness for part in engine.map(_compare, parts, advance) for likeness in part)
        return list(zip(pairs, found, strict=True))


def _ordered(candidates: np.ndarray) -> Iterator[tuple[int, Pair, np.ndarray]]:
    sides = candidates["first"].tolist(), candidates["second"].tolist()
    for first, second, matrix in zip(*sides, candidates["matrix"].astype(float), strict=True):
        if first < second:
            yield first, (first, second), matrix
        else:
            yield first, (second, first), inverse(matrix)


def _compare(part: tuple[Places, list], advance: Advance) -> list[Likeness | None]:
    places, pairs = part
    shelf, found = Shelf(places), []
    for first, second, matrix in pairs:
        found.append(shelf.compare(first, second, matrix))
        advance(1)
    return found
