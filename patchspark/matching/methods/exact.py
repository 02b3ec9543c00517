"""Exact Euclidean search: code the patches, sort them into cells, and sweep the cells."""

import math
import threading
from functools import lru_cache

import numpy as np

from patchspark.matching.kernels.cells import build_cells
from patchspark.matching.kernels.distance import Tile
from patchspark.matching.kernels.projection import CODE_RADIUS, project
from patchspark.matching.kernels.sweep import OUT_OF_TIME, TOO_LOOSE, Limits, sweep
from patchspark.matching.kernels.system import aligned, now
from patchspark.matching.matches import Matches
from patchspark.matching.methods.base import Allowance, Effort
from patchspark.matching.methods.basis import Basis
from patchspark.matching.methods.widths import Widths
from patchspark.matching.tiles import strip
from patchspark.options.search import SearchOptions

_CODE_MEMORY = 48 << 20
"""Bytes for one strip's codes."""


class ExactSearcher:
    def __init__(self, vectors: np.ndarray, options: SearchOptions, size: int = 0) -> None:
        """`size` replaces the options' patch size, for vectors that are not a user's patches."""
        self._dimensions, self._options = vectors.shape[1], options
        self._basis = Basis(vectors, size or options.patch_size)
        self._filters = lru_cache(4)(self._basis.filters)
        self._code = lru_cache(6)(self._basis.code)
        self._widths = Widths.first(self._dimensions)
        self._thread = threading.local()

    def search(self, tile: Tile, matches: Matches, allowance: Allowance) -> Effort:
        effort, row = Effort(), 0
        left = allowance.distances.copy()
        while row < tile.rows:
            widths = self._widths
            most_rows = max(1, _CODE_MEMORY // (2 * widths.whole * tile.pitch))
            strips = -(-(tile.rows - row) // most_rows)
            part = strip(tile, row, row + -(-(tile.rows - row) // strips))
            seconds = (allowance.seconds - effort.seconds) / strips
            if self._search_strip(part, widths, matches, left, seconds, effort):
                row += part.rows
        return effort

    def _search_strip(
        self,
        tile: Tile,
        widths: Widths,
        matches: Matches,
        left: np.ndarray,
        seconds: float,
        effort: Effort,
    ) -> bool:
        """False if the codes proved far too short, and the strip must be searched again."""
        radius = self._radius(tile, matches.thresholds)
        queries = self._code(widths.whole, widths.lead, radius, self._options.eps)
        codes = project(tile, self._filters(widths.whole), widths.lead, radius, self._memory())
        cells = build_cells(tile, codes.keys, matches.k)
        # Under a budget the widths stay fixed, so that the result is repeatable.
        adaptive = self._options.budget is None
        wider = widths.scaled(3, 3)
        waste = 0.01 if adaptive and wider.whole > widths.whole else np.inf
        started = now()
        for key_reach in self._passes(matches.thresholds, radius):
            limits = Limits(left, key_reach.astype(np.float32), started + seconds, waste)
            work = sweep(tile, codes.pairs, cells, queries, limits, matches.table)
            effort.distances += work.distances
        effort.seconds += now() - started
        effort.cut_short |= work.outcome == OUT_OF_TIME
        if work.outcome == TOO_LOOSE:
            self._widths = wider
        elif adaptive:
            self._widths = widths.adjusted(work, tile.rows * tile.cols)
        return work.outcome != TOO_LOOSE

    def _passes(self, thresholds: np.ndarray, radius: float) -> list[np.ndarray]:
        """Queries with no threshold yet first get one from the cells nearest to them."""
        everywhere = np.full(len(thresholds), np.inf)
        if np.isfinite(thresholds).all():
            return [everywhere]
        return [0.1 * self._basis.lengths * CODE_RADIUS / radius, everywhere]

    def _radius(self, tile: Tile, thresholds: np.ndarray) -> float:
        """The length beyond which patches are cut short. The less it is, the finer the codes.

        It holds every query, and all possible matches of most. It moves in steps, so that the
        queries are seldom coded again.
        """
        lengths = self._basis.lengths
        rank = len(lengths) * 19 // 20
        longest = np.inf if self._options.budget else np.partition(lengths + thresholds, rank)[rank]
        if tile.floor:
            longest = min(longest, 1.0)
        elif longest == np.inf:
            longest = max(tile.planes.max(), -tile.planes.min()) * self._dimensions**0.5
        return 2 ** (math.ceil(4 * math.log2(1.01 * max(longest, lengths.max(), 1e-6))) / 4)

    def _memory(self) -> np.ndarray:
        """Reused, because touching fresh pages would cost as much as filling them."""
        if not hasattr(self._thread, "memory"):
            self._thread.memory = aligned(_CODE_MEMORY // 4, np.int32)
        return self._thread.memory
