"""Counts the matches of two pictures that tell of the same transform."""

import numpy as np

from patchspark.jit import inline, kernel

_TRIALS = 24
_LOOSE = 0.45
"""How far two matches may differ in scale and turn, relative to either. A squash needs it all."""


def consistent(first: np.ndarray, second: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Which matches belong to the largest like-minded set of their run.

    A match is a row of `first` and one of `second`: down, across, size (negative if flipped) and
    angle. A run is the matches of one pair of pictures, from one of `starts` to the next.
    """
    chosen = np.zeros(len(first), np.bool_)
    flipped = (first[:, 2] < 0) != (second[:, 2] < 0)
    turns = second[:, 3] - np.where(flipped, -first[:, 3], first[:, 3])
    factors = np.abs(second[:, 2] / first[:, 2]) * np.exp(1j * turns)
    origins = first[:, 1] + 1j * np.where(flipped, -first[:, 0], first[:, 0])
    _choose((flipped, factors, origins, second[:, 1] + 1j * second[:, 0]), starts, chosen)
    return chosen


@kernel
def _choose(matches: tuple, starts: np.ndarray, chosen: np.ndarray) -> None:
    for run in range(len(starts) - 1):
        start, end, best, most = starts[run], starts[run + 1], 0, 0
        for trial in range(start, end, (end - start) // _TRIALS + 1):
            votes = 0
            for other in range(start, end):
                votes += _agree(matches, trial, other)
            if votes > most:
                best, most = trial, votes
        for other in range(start, end):
            chosen[other] = _agree(matches, best, other)


@inline
def _agree(matches: tuple, one: int, other: int) -> bool:
    flipped, factors, origins, targets = matches
    if flipped[one] != flipped[other] or abs(factors[other] / factors[one] - 1) > _LOOSE:
        return False
    expected = factors[one] * (origins[other] - origins[one])
    return abs(targets[other] - targets[one] - expected) <= _LOOSE * abs(expected) + 0.02
