"""Exact Euclidean search: code the patches, sort them into cells, and sweep the cells."""

import math
import threading
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from patchspark.matching.kernels.cells import build_cells
from patchspark.matching.kernels.distance import Tile
from patchspark.matching.kernels.projection import CODE_RADIUS, project
from patchspark.matching.kernels.sweep import OUT_OF_TIME, TOO_LOOSE, Limits, Work, sweep
from patchspark.matching.kernels.system import aligned, now, round_up
from patchspark.matching.matches import Matches
from patchspark.matching.methods.base import Allowance, Effort
from patchspark.matching.methods.basis import Basis
from patchspark.matching.tiles import strip
from patchspark.options.search import SearchOptions

_CODE_MEMORY = 48 << 20
"""Bytes for one strip's codes."""


@dataclass(frozen=True)
class Widths:
    """The slots in a whole code, and in the lead that every nearby pair is tested on.

    They decide the speed and never the result. Longer codes cost more and reject more.
    """

    whole: int
    lead: int

    @classmethod
    def fitted(cls, whole: float, lead: float, dimensions: int) -> "Widths":
        slots = round_up(max(1, int(min(whole, dimensions + 3))), 32)
        return cls(slots, min(round_up(max(8, int(min(lead, dimensions + 1))), 2), slots - 2))

    def adjusted(self, work: Work, patches: int, dimensions: int) -> "Widths":
        """Move toward the widths at which each test costs about what it saves the next one.

        The costs are rough counts of cycles.
        """
        leading = work.lead_tests * self.lead / 64
        refining = work.code_tests * (12 + self.whole / 16)
        coding = patches * self.whole * (0.6 + dimensions**0.5 / 50)
        wasted = (work.distances - work.accepted) * (50 + dimensions / 3)
        lead, whole = float(self.lead), float(self.whole)
        if refining > 0.5 * leading:
            lead = max(lead + 2, lead * min(2, 1 + 0.1 * refining / max(leading, 1)))
        elif refining < 0.2 * leading:
            lead = min(lead - 2, lead * 0.92)
        if wasted > 1.5 * coding:
            whole = max(whole + 32, whole * 1.25)
        elif wasted < 0.1 * coding:
            whole = min(whole - 32, whole * 0.8)
        return Widths.fitted(max(whole, lead + 2), lead, dimensions)


class ExactSearcher:
    def __init__(self, vectors: np.ndarray, options: SearchOptions, size: int = 0) -> None:
        """`size` replaces the options' patch size, for vectors that are not a user's patches."""
        self._dimensions, self._options = vectors.shape[1], options
        self._basis = Basis(vectors, size or options.patch_size)
        self._filters = lru_cache(4)(self._basis.filters)
        self._code = lru_cache(4)(self._basis.code)
        self._widths = Widths.fitted(
            self._dimensions / 3.5, 8 + self._dimensions / 9, self._dimensions
        )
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
        wider = Widths.fitted(widths.whole * 4, widths.lead * 4, self._dimensions)
        waste = 0.01 if adaptive and wider != widths else np.inf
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
            self._widths = widths.adjusted(work, tile.rows * tile.cols, self._dimensions)
        return work.outcome != TOO_LOOSE

    def _passes(self, thresholds: np.ndarray, radius: float) -> list[np.ndarray]:
        """Queries with no threshold yet first get one from the cells nearest to them."""
        everywhere = np.full(len(thresholds), np.inf)
        if np.isfinite(thresholds).all():
            return [everywhere]
        return [0.1 * self._basis.lengths * CODE_RADIUS / radius, everywhere]

    def _radius(self, tile: Tile, thresholds: np.ndarray) -> float:
        """A length that no query and no possible match exceeds, in steps so that it seldom moves."""
        lengths = self._basis.lengths
        longest = (lengths + thresholds).max() if self._options.budget is None else np.inf
        if tile.floor:
            longest = min(longest, 1.0)
        elif longest == np.inf:
            longest = max(tile.planes.max(), -tile.planes.min()) * self._dimensions**0.5
        return 2 ** (math.ceil(3 * math.log2(1.01 * max(longest, lengths.max(), 1e-6))) / 3)

    def _memory(self) -> np.ndarray:
        """Reused, because touching fresh pages would cost as much as filling them."""
        if not hasattr(self._thread, "memory"):
            self._thread.memory = aligned(_CODE_MEMORY // 4, np.int32)
        return self._thread.memory
