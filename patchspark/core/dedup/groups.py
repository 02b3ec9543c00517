"""Turns links into groups, in which every copy has been checked against the keeper itself.

Links may chain: a picture covers a second, which overlaps a third. So within each connected set,
a keeper is sought that no neighbour betters. It takes the pictures that it covers, and the search
starts again among the rest. Transforms along the links are composed, to align a picture with a
keeper that it was never paired with.
"""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from patchspark.core.dedup.keeper import advantage, covers, edits
from patchspark.core.dedup.links import Links, Pair
from patchspark.core.dedup.pictures import Places
from patchspark.core.dedup.shelf import Shelf
from patchspark.core.dedup.verdict import Likeness
from patchspark.core.keypoints.geometry import compose, inverse
from patchspark.engines.base import Engine
from patchspark.progress import Advance, track

_MOST_PICTURES = 256


@dataclass(frozen=True)
class Group:
    keeper: int
    merit: str
    """Why it is kept."""
    copies: dict[int, str]
    """How each differs from the keeper, by its number."""


@dataclass
class _Part:
    """Whole connected sets, for one task."""

    places: Places
    found: dict[Pair, Likeness]
    spare: dict[Pair, np.ndarray]


def settle(engine: Engine, links: Links, min_cover: float) -> list[Group]:
    components = links.components()
    total = sum(map(len, components))
    blocks = list(_blocks(components, min(_MOST_PICTURES, total // (4 * engine.workers))))
    parts = [_Part(links.pictures.places(np.array(block)), {}, {}) for block in blocks]
    part_of = {number: part for part, block in zip(parts, blocks, strict=True) for number in block}
    for pair, likeness in links.found.items():
        part_of[pair[0]].found[pair] = likeness
    for pair, matrix in links.spare.items():
        part_of[pair[0]].spare[pair] = matrix
    with track("Grouping", total, "images") as advance:
        found = engine.map(partial(_settle, min_cover), parts, advance)
    return [group for groups in found for group in groups]


def _blocks(components: Iterable[list[int]], size: int) -> Iterator[list[int]]:
    block: list[int] = []
    for component in components:
        block += component
        if len(block) >= size:
            yield block
            block = []
    if block:
        yield block


def _settle(min_cover: float, part: _Part, advance: Advance) -> list[Group]:
    contest, groups = _Contest(part, min_cover), []
    for start in sorted(contest.remaining):
        while start in contest.remaining:
            group = contest.next_group(start)
            groups += [group] if group.copies else []
            advance(1 + len(group.copies))
    return groups


class _Contest:
    def __init__(self, part: _Part, min_cover: float) -> None:
        self._part, self._min_cover = part, min_cover
        self._known: dict[Pair, Likeness | None] = dict(part.found)
        self._neighbours: dict[int, dict[int, np.ndarray]] = defaultdict(dict)
        matrices = part.spare | {pair: likeness.matrix for pair, likeness in part.found.items()}
        for (first, second), matrix in sorted(matrices.items()):
            self._neighbours[first][second] = matrix
            self._neighbours[second][first] = inverse(matrix)
        self.remaining = set(self._neighbours)

    @cached_property
    def _shelf(self) -> Shelf:
        return Shelf(self._part.places)

    def next_group(self, keeper: int) -> Group:
        """Climb from a picture to one that none betters, and take that one and its copies away."""
        beaten: set[int] = set()
        while True:
            copies = {}
            for number, likeness in self._around(keeper):
                if number not in beaten and advantage(likeness.reversed(), self._min_cover):
                    beaten.add(keeper)
                    keeper = number
                    break
                if covers(likeness, self._min_cover):
                    copies[number] = likeness
            else:
                break
        self.remaining -= {keeper, *copies}
        merits = {advantage(likeness, self._min_cover) for likeness in copies.values()}
        merit = ", ".join(sorted(filter(None, merits))) or "as good as any"
        return Group(keeper, merit, {n: edits(likeness) for n, likeness in sorted(copies.items())})

    def _around(self, keeper: int) -> Iterator[tuple[int, Likeness]]:
        """The pictures that are like the keeper and next to it, or next to one that it covers."""
        seen, queue = {keeper}, deque([(keeper, np.eye(2, 3))])
        while queue:
            through, so_far = queue.popleft()
            for number, step in self._neighbours[through].items():
                if number in seen or number not in self.remaining:
                    continue
                seen.add(number)
                if likeness := self._likeness(keeper, number, compose(step, so_far)):
                    yield number, likeness
                    if covers(likeness, self._min_cover):
                        queue.append((number, likeness.matrix))

    def _likeness(self, first: int, second: int, matrix: np.ndarray) -> Likeness | None:
        if first > second:
            likeness = self._likeness(second, first, inverse(matrix))
            return likeness and likeness.reversed()
        if (first, second) not in self._known:
            self._known[first, second] = self._shelf.compare(first, second, matrix)
        return self._known[first, second]
