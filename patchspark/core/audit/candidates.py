"""Matches a source's keypoints to the queries', and groups those that agree on a transform."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from patchspark.core.keypoints.describe import Detection, Keypoints, describe
from patchspark.core.keypoints.geometry import implied
from patchspark.core.keypoints.index import Index
from patchspark.jit import inline, kernel

_OF_QUERY = Detection(steps=4, least=0.4, cell=6, twins=True)
_OF_SOURCE = Detection(steps=1, least=0.3, cell=6)
"""A source is described only at whole octaves. The queries' finer steps supply the other scales."""
_DENSE_PIXELS = 16e6
"""An image with more pixels spreads its keypoints out, so that memory stays bounded."""
_PROBES = 32
_FARTHEST = 0.35
"""The squared distance that edits may move a vector."""
_MOST_SEEDS = 512
"""For one query and one source. It keeps grouping linear in the number of matches."""
_REACH = 60
"""How far apart two matches may lie and still vote together, in pixels of their level."""
_VOTE = 0.1
"""What a match weighs even if the next is as near."""
_LEAST_SUPPORT = 1.1
CERTAIN = 3.0
"""A group with this much support is checked however many others are."""
_KEYPOINTS_PER_CHECK, _LEAST_CHECKS = 300, 10
"""Of the other groups, a source has its best checked, in proportion to its size."""


class Candidate(NamedTuple):
    """A guess that the surroundings of a point of a source are shown in a query."""

    owner: int
    """Which of the indexed pictures shows them."""
    matrix: np.ndarray
    """From that picture to the source."""
    centre: np.ndarray
    size: float
    """Source pixels to one pixel of the keypoint."""
    support: float


class _Votes(NamedTuple):
    """Matches in order of owner and flip, and then the strongest first."""

    groups: np.ndarray
    centres: np.ndarray
    source_centres: np.ndarray
    sizes: np.ndarray
    matrices: np.ndarray
    weights: np.ndarray


def query_keypoints(luma: np.ndarray) -> Keypoints:
    return describe(luma, _spread(_OF_QUERY, luma))


def source_keypoints(luma: np.ndarray, max_side: int | None = None) -> Keypoints:
    return describe(luma, replace(_spread(_OF_SOURCE, luma), max_side=max_side))


def _spread(detection: Detection, luma: np.ndarray) -> Detection:
    return replace(detection, cell=(detection.cell or 0) * max(1, luma.size / _DENSE_PIXELS) ** 0.5)


class Matcher:
    """The keypoints of some pictures, indexed."""

    def __init__(self, parts: list[Keypoints]) -> None:
        """It empties `parts`, which may take a gigabyte."""
        self._ends = np.cumsum([len(part) for part in parts])
        joined = Keypoints.joined(parts)
        self._index = Index(joined.vectors)
        self._frames, self._flipped = (joined.centres, joined.sizes, joined.angles), joined.flipped

    def candidates(
        self, source: Keypoints, k: int, *, without: Sequence[int] = (), apart: float = 0
    ) -> list[Candidate]:
        """The best-supported groups, strongest first.

        The pictures in `without` are the source's own twins. With `apart`, the one indexed picture
        is the source, and a match must lie that many pixels of its level from its keypoint.
        """
        # A keypoint finds itself at two or three levels, which must not crowd out the others.
        wanted = k + 1 + (3 if len(without) or apart else 0)
        rows, distances = self._index.nearest(source.vectors, wanted, _PROBES)
        last = np.minimum(distances[:, -1], 2 * _FARTHEST)
        numbers, ranks = np.nonzero(distances[:, :-1] < _FARTHEST)
        weights = np.log((last[numbers] + 0.03) / (distances[numbers, ranks] + 0.03)) + _VOTE
        rows = rows[numbers, ranks]
        owners = np.searchsorted(self._ends, rows, side="right")
        kept = ~np.isin(owners, without)
        if apart:
            steps = self._frames[0][rows] - source.centres[numbers]
            kept &= np.hypot(*steps.T) > apart * source.sizes[numbers]
        groups = 2 * owners + (self._flipped[rows] != source.flipped[numbers])
        order = np.flatnonzero(kept)[np.argsort((32.0 * groups - weights)[kept], kind="stable")]
        rows, numbers, groups = rows[order], numbers[order], groups[order]
        own = self._frames[0][rows], self._frames[1][rows], self._frames[2][rows]
        theirs = source.centres[numbers], source.sizes[numbers], source.angles[numbers]
        matrices = implied(own, theirs, groups % 2 == 1)
        votes = _Votes(groups, own[0], theirs[0], theirs[1], matrices, weights[order])
        support = np.zeros(len(order))
        _gather(votes, np.zeros(len(order), bool), support)
        seeds = np.flatnonzero(support >= _LEAST_SUPPORT)
        count = (support >= CERTAIN).sum() + _LEAST_CHECKS + len(source) // _KEYPOINTS_PER_CHECK
        return [
            Candidate(
                int(groups[seed] // 2),
                matrices[seed],
                votes.source_centres[seed].astype(float),
                float(votes.sizes[seed]),
                float(support[seed]),
            )
            for seed in seeds[np.argsort(-support[seeds], kind="stable")[:count]]
        ]


@kernel
def _gather(votes: _Votes, taken: np.ndarray, support: np.ndarray) -> None:
    """Let each strongest free match take those that agree with it, and sum their weights."""
    stop = seeds = 0
    for seed in range(len(taken)):
        if seed == stop:
            seeds = 0
            while stop < len(taken) and votes.groups[stop] == votes.groups[seed]:
                stop += 1
        if taken[seed] or seeds == _MOST_SEEDS:
            continue
        seeds += 1
        support[seed] = votes.weights[seed]
        for other in range(seed + 1, stop):
            share = 0.0 if taken[other] else _agreement(votes, seed, other)
            if share > 0:
                taken[other] = True
                support[seed] += share * votes.weights[other]


@inline
def _agreement(votes: _Votes, seed: int, other: int) -> float:
    """How much of the other match's weight counts: none if it disagrees, little if it overlaps."""
    size, apart, missed = max(votes.sizes[seed], votes.sizes[other]), 0.0, 0.0
    for axis in range(2):
        apart += (votes.source_centres[other, axis] - votes.source_centres[seed, axis]) ** 2
    if apart > (_REACH * size) ** 2:
        return 0.0
    first, second, length, difference = votes.matrices[seed], votes.matrices[other], 0.0, 0.0
    for axis in range(2):
        length += (first[0, axis] + second[0, axis]) ** 2 / 4
        difference += (first[0, axis] - second[0, axis]) ** 2
        step = votes.source_centres[other, axis] - votes.source_centres[seed, axis]
        for along in range(2):
            slope = (first[axis, along] + second[axis, along]) / 2
            step -= slope * (votes.centres[other, along] - votes.centres[seed, along])
        missed += step**2
    if difference > 0.45**2 * length or np.sqrt(missed) > size + 0.18 * np.sqrt(apart):
        return 0.0
    return 0.2 if apart < (3 * size) ** 2 else 1.0
