"""Exact l1 search. The Euclidean bounds are too weak for it, so it has a kernel of its own."""

import numpy as np

from patchspark.core.search.kernels.distance import Tile
from patchspark.core.search.kernels.manhattan import sweep_manhattan
from patchspark.core.search.kernels.planar import split_channels
from patchspark.core.search.matches import Matches
from patchspark.core.search.methods.base import Allowance, Effort
from patchspark.jit.system import now, scattered
from patchspark.options.search import SearchOptions


class ManhattanSearcher:
    def __init__(self, vectors: np.ndarray, options: SearchOptions) -> None:
        self._vectors, self._eps = vectors, options.eps

    def search(self, tile: Tile, matches: Matches, allowance: Allowance) -> Effort:
        planes, energies = split_channels(tile)
        left, started = allowance.distances.copy(), now()
        finished = sweep_manhattan(
            tile,
            planes,
            energies,
            scattered(tile.rows),
            self._vectors,
            1 / (1 + self._eps),
            left,
            started + allowance.seconds,
            matches.table,
        )
        return Effort(int((allowance.distances - left).sum()), now() - started, not finished)
