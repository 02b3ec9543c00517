"""SciPy's kd-tree, built for each image."""

from collections.abc import Iterator

import numpy as np
from scipy.spatial import KDTree

from patchspark.core.search.kernels.distance import Tile, score_pairs
from patchspark.core.search.matches import Matches
from patchspark.core.search.methods.base import Allowance, Effort
from patchspark.core.search.methods.dense import patch_matrix, scattered_contenders
from patchspark.jit.system import now
from patchspark.options.search import SearchOptions

_TREE_BYTES = 96 << 20
_FIRST_ROUND_PATCHES = 256
_TIE = 1e-5
"""SciPy's distances and ours differ in rounding, so near ties are all measured."""


class KdTreeSearcher:
    """SciPy cannot count or limit its distances, so a budget limits the patches in the trees."""

    def __init__(self, vectors: np.ndarray, options: SearchOptions) -> None:
        self._vectors, self._options = vectors, options

    def search(self, tile: Tile, matches: Matches, allowance: Allowance) -> Effort:
        effort = Effort()
        positions = scattered_contenders(tile, matches.k)[: allowance.distances.max()]
        for number, members in enumerate(self._rounds(positions, allowance.seconds)):
            tree = KDTree(patch_matrix(tile, members), balanced_tree=False)
            for query in np.flatnonzero(allowance.distances).tolist():
                if number and effort.seconds > allowance.seconds:
                    effort.cut_short = True
                    return effort
                started = now()
                near = members[self._nearest(tree, query, matches)]
                score_pairs(tile, near, self._vectors, np.full(len(near), query), matches.table)
                effort.add(Effort(len(near), now() - started))
        return effort

    def _rounds(self, positions: np.ndarray, seconds: float) -> Iterator[np.ndarray]:
        """Trees of bounded size. Under a deadline they start small, so every query gets a share."""
        largest = _TREE_BYTES // (8 * self._vectors.shape[1])
        size = largest if seconds == np.inf else _FIRST_ROUND_PATCHES
        while len(positions):
            members, positions = np.split(positions, [size])
            yield members
            size = min(4 * size, largest)

    def _nearest(self, tree: KDTree, query: int, matches: Matches) -> np.ndarray:
        vector, eps, k = self._vectors[query], self._options.eps, matches.k
        power = 1 if self._options.metric == "l1" else 2
        within = _loosened(matches.thresholds[query])
        distances, indices = tree.query(vector, k + 1, eps, power, within)
        if not eps and distances[k] <= _loosened(distances[k - 1]) < np.inf:
            return np.array(tree.query_ball_point(vector, _loosened(distances[k - 1]), power))
        return indices[distances < np.inf]


def _loosened(distance: float) -> float:
    return distance * (1 + _TIE) + _TIE
