"""Exact search of every pair: for l1, which has no good bound, and for a handful of queries."""

import numpy as np

from patchspark.core.search.kernels.direct import compare_all
from patchspark.core.search.kernels.distance import Tile
from patchspark.core.search.kernels.planar import split_channels
from patchspark.core.search.kernels.repeats import strike_out
from patchspark.core.search.matches import Matches
from patchspark.core.search.methods.base import Allowance, Effort
from patchspark.jit.system import now, scattered
from patchspark.options.search import SearchOptions


class DirectSearcher:
    def __init__(self, vectors: np.ndarray, options: SearchOptions) -> None:
        self._vectors, self._eps = vectors, options.eps

    def search(self, tile: Tile, matches: Matches, allowance: Allowance) -> Effort:
        planes, energies = split_channels(tile)
        strike_out(tile, energies, matches.k)
        left, started = allowance.distances.copy(), now()
        finished = compare_all(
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
