"""Exact Euclidean search on torch: a matrix product shortlists, and the shared routine scores."""

import numpy as np
import torch

from patchspark.core.search.kernels.distance import Tile, score_pairs
from patchspark.core.search.matches import Matches
from patchspark.core.search.methods.base import Allowance, Effort
from patchspark.core.search.methods.dense import scattered_contenders
from patchspark.errors import InputError
from patchspark.jit.system import now
from patchspark.options.search import SearchOptions

_BLOCK_ELEMENTS = 1 << 26
"""The most entries in a block of patches, or of their distances to the queries."""


class TorchSearcher:
    """Works in float64: data-centre GPUs multiply it as fast as float32, no process-wide setting
    can lower its precision, and its rounding leaves a margin too thin to matter.
    """

    def __init__(self, vectors: np.ndarray, options: SearchOptions) -> None:
        if options.device == "cuda" and not torch.cuda.is_available():
            raise InputError("--device cuda found no GPU: use --device cpu")
        self._vectors, self._eps, self._device = vectors, options.eps, options.device
        self._queries = self._tensor(vectors).double()
        self._lengths = self._queries.norm(dim=1)

    def _tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.tensor(array, device=self._device)

    def search(self, tile: Tile, matches: Matches, allowance: Allowance) -> Effort:
        positions = scattered_contenders(tile, matches.k)
        windows = self._tensor(tile.planes).unfold(0, tile.size, 1).unfold(1, tile.size, 1)
        wanted = self._tensor(allowance.distances > 0)
        effort, started = Effort(), now()
        length = max(1, _BLOCK_ELEMENTS // max(self._vectors.shape))
        for first in range(0, len(positions), length):
            if first and now() - started > allowance.seconds:
                effort.cut_short = True
                break
            block = positions[first : first + length]
            rows, cols = map(self._tensor, np.divmod(block, tile.pitch))
            patches = windows[rows, cols].permute(0, 2, 3, 1).flatten(1).double()
            if tile.floor:
                patches /= patches.norm(dim=1, keepdim=True).clamp(min=tile.floor)
            queries, near = self._shortlist(patches, wanted, matches)
            score_pairs(tile, block[near], self._vectors, queries, matches.table)
            effort.distances += len(near)
        effort.seconds = now() - started
        return effort

    def _shortlist(
        self, patches: torch.Tensor, wanted: torch.Tensor, matches: Matches
    ) -> np.ndarray:
        """The query and the patch of each pair that could enter `matches`, as two rows."""
        # Squared distances, less the query's own squared length.
        scores = torch.addmm(patches.square().sum(dim=1), self._queries, patches.T, alpha=-2)
        reach, energies = self._tensor(matches.thresholds) / (1 + self._eps), self._lengths**2
        if len(patches) > matches.k and not np.isfinite(matches.thresholds).all():
            kth = scores.topk(matches.k, largest=False, sorted=False).values.amax(dim=1)
            reach = reach.minimum((kth + energies).clamp(min=0).sqrt())
        # The margin is for the float32 arithmetic of the final scoring.
        limits = (reach + 1e-5 * (reach + self._lengths) + 1e-12) ** 2 - energies
        passed = scores <= limits.where(wanted, -torch.inf)[:, None]
        return np.ascontiguousarray(passed.nonzero().cpu().numpy().T)
