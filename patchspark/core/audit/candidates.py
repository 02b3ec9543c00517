"""Groups the pairs that agree on source, flip, scale and offset into candidates for checking."""

from typing import NamedTuple

import numpy as np

from patchspark.core.audit.pairing import Pairs
from patchspark.core.audit.spots import SIDE, STEPS, Spots
from patchspark.core.search.features import groups_of
from patchspark.jit import inline, kernel

_MOST_SEEDS = 512
"""For one query and one source. It keeps grouping linear in the number of pairs."""
_REACH = 6 * SIDE
_VOTE = 0.15
"""What a pair weighs even if the next match is as near."""
_CERTAIN = 3.0
"""A group with this much support is checked however many others are."""
_SPOTS_PER_CHECK = 100
_LEAST_CHECKS = 40
"""Of the other groups, a query has its best checked, in proportion to its size."""


class Candidate(NamedTuple):
    """A guess that a point of a query shows a point of a source."""

    query: int
    source: int
    flipped: bool
    centre: np.ndarray
    source_centre: np.ndarray
    spacing: float
    """Query pixels to one pixel of the spot."""
    scale: float
    support: float


class _Votes(NamedTuple):
    """Pairs in order of query, source and flip, and then the strongest first."""

    groups: np.ndarray
    centres: np.ndarray
    """In the query, with the columns negated if it is flipped."""
    source_centres: np.ndarray
    spacings: np.ndarray
    scales: np.ndarray
    weights: np.ndarray


def candidates_of(spots: Spots, owners: np.ndarray, pairs: Pairs) -> list[Candidate]:
    """Each query's best-supported candidates, strongest first. `owners` is each spot's query."""
    groups = (owners[pairs.spots] << 32 | pairs.sources) << 1 | spots.flipped[pairs.spots]
    order = np.lexsort((-pairs.margins, groups))
    numbers = pairs.spots[order]
    centres, levels = spots.centres[numbers], spots.levels[numbers]
    centres[spots.flipped[numbers], 1] *= -1
    votes = _Votes(
        groups[order],
        centres,
        pairs.centres[order],
        2 ** (levels / STEPS),
        2 ** ((levels - pairs.levels[order]) / STEPS),
        pairs.margins[order] + _VOTE,
    )
    support = np.zeros(len(order))
    _gather(votes, np.zeros(len(order), bool), support)
    return [
        Candidate(
            int(owners[numbers[seed]]),
            int(pairs.sources[order[seed]]),
            bool(spots.flipped[numbers[seed]]),
            spots.centres[numbers[seed]].astype(float),
            votes.source_centres[seed].astype(float),
            float(votes.spacings[seed]),
            float(votes.scales[seed]),
            float(support[seed]),
        )
        for seed in _worth_checking(support, owners[numbers], np.bincount(owners))
    ]


def _worth_checking(support: np.ndarray, queries: np.ndarray, counts: np.ndarray) -> list[int]:
    seeds, chosen = np.flatnonzero(support), []
    for group in groups_of(queries[seeds]):
        ranked = seeds[group][np.argsort(-support[seeds[group]], kind="stable")]
        doubtful = max(counts[queries[ranked[0]]] // _SPOTS_PER_CHECK, _LEAST_CHECKS)
        chosen += ranked[: np.count_nonzero(support[ranked] >= _CERTAIN) + doubtful].tolist()
    return chosen


@kernel
def _gather(votes: _Votes, taken: np.ndarray, support: np.ndarray) -> None:
    """Let each strongest free pair take those that agree with it, and sum their weights."""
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
    """How much of the other pair's weight counts: none if it disagrees, little if it overlaps."""
    ratio = votes.scales[other] / votes.scales[seed]
    if not 2 ** (-1.5 / STEPS) < ratio < 2 ** (1.5 / STEPS):
        return 0.0
    scale = votes.scales[seed] * np.sqrt(ratio)
    apart = missed = 0.0
    for axis in range(2):
        step = votes.centres[other, axis] - votes.centres[seed, axis]
        source_step = votes.source_centres[other, axis] - votes.source_centres[seed, axis]
        apart += step**2
        missed += (step - scale * source_step) ** 2
    apart, spacing = np.sqrt(apart), max(votes.spacings[seed], votes.spacings[other])
    if apart > _REACH * spacing or np.sqrt(missed) > 1.5 * spacing + 0.1 * apart:
        return 0.0
    return 0.3 if apart < spacing * SIDE / 4 else 1.0
