"""Match accuracy and region difference, as Arietta and Lawrence (2011) define them."""

from dataclasses import astuple, dataclass

import numpy as np

from patchspark.core.search.matches import Matches

_ZERO_DISTANCE = 1e-4
"""Flat patches lie closer than this through rounding alone, and a ratio to that means nothing."""


@dataclass(frozen=True)
class Accuracy:
    """Sums over queries, so that any number of searches add up."""

    correct: int = 0
    wanted: int = 0
    excess: float = 0.0
    """The sum of (last distance / true last distance - 1) over the `compared` queries."""
    compared: int = 0
    short: int = 0
    """Queries that got fewer matches than exist. They have no last distance to compare."""
    zero: int = 0
    """Queries whose true last distance is zero."""

    @classmethod
    def of(cls, found: Matches, truth: Matches) -> "Accuracy":
        """A match is correct if it is no farther than the true last one, so that ties count."""
        wanted = truth.found.sum(axis=1)
        last = np.arange(len(wanted)), np.maximum(wanted - 1, 0)
        radius = truth.distances[last]
        short = found.found.sum(axis=1) < wanted
        zero = (wanted > 0) & (radius < _ZERO_DISTANCE)
        compared = (wanted > 0) & ~short & ~zero
        return cls(
            correct=int((found.found & (found.distances <= radius[:, None])).sum()),
            wanted=int(wanted.sum()),
            excess=float((found.distances[last][compared] / radius[compared] - 1).sum()),
            compared=int(compared.sum()),
            short=int(short.sum()),
            zero=int(zero.sum()),
        )

    def __add__(self, other: "Accuracy") -> "Accuracy":
        return Accuracy(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))

    def columns(self) -> dict[str, float | None]:
        """The two measures as percentages, None where no query has one, and the two counts."""
        return {
            "match_accuracy": 100 * self.correct / self.wanted if self.wanted else None,
            "region_difference": 100 * self.excess / self.compared if self.compared else None,
            "short_queries": self.short,
            "zero_queries": self.zero,
        }
