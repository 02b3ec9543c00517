"""What every search method provides."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from patchspark.core.search.kernels.distance import Tile
from patchspark.core.search.matches import Matches

UNLIMITED = 2**62


@dataclass(frozen=True)
class Allowance:
    """What one tile may cost."""

    distances: np.ndarray
    """By query, int64. A query with none is left out."""
    seconds: float
    """For searching. Building tables comes on top."""


@dataclass
class Effort:
    """What searching one or more tiles cost."""

    distances: int = 0
    seconds: float = 0.0
    """Spent searching, apart from building tables."""
    cut_short: bool = False

    def add(self, other: "Effort") -> None:
        self.distances += other.distances
        self.seconds += other.seconds
        self.cut_short |= other.cut_short


class Searcher(Protocol):
    """Holds a block of queries, prepared once. Threads share one instance."""

    def search(self, tile: Tile, matches: Matches, allowance: Allowance) -> Effort:
        """Put the tile's good patches into `matches`, scored by `kernels.distance.score`."""
