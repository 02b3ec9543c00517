"""Exact Euclidean search: code the patches, sort them into cells, and sweep the cells.

Where that costs more than Fourier transforms would, as on noise or with large patches, tiles go to
`spectral.py`, and the codes are tried again now and then.
"""

import math
import threading
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from patchspark.core.search.kernels.cells import CELL, Cells, build_cells
from patchspark.core.search.kernels.distance import Tile
from patchspark.core.search.kernels.projection import CODE_RADIUS, project
from patchspark.core.search.kernels.repeats import contenders
from patchspark.core.search.kernels.sweep import OUT_OF_TIME, TOO_LOOSE, Limits, Work, sweep
from patchspark.core.search.matches import Matches
from patchspark.core.search.methods.base import Allowance, Effort
from patchspark.core.search.methods.basis import Basis
from patchspark.core.search.methods.spectral import SpectralSearcher, spectral_cost
from patchspark.core.search.methods.widths import Widths
from patchspark.core.search.tiles import strip
from patchspark.jit.system import aligned, now
from patchspark.options.search import SearchOptions

_CODE_MEMORY = 48 << 20
"""Bytes for one strip's codes."""

# The codes must pay their way. These are in units of what transforms would cost for one strip.
_MOST_WASTE = 0.4
"""This, and half the credit, may be measured in vain before a strip restarts with longer codes."""
_FIRST_CREDIT, _MOST_CREDIT = 0.9, 4
_REFUND = 1 / 32
"""Paid back for each strip that is searched by transforms."""

_FAINT = 48
"""In code units, a length at which rounding blurs patches together."""


@dataclass(frozen=True)
class _Job:
    """The search of one tile, as it goes."""

    matches: Matches
    left: np.ndarray
    """By query, the distances that it may still compute."""
    effort: Effort


@dataclass(frozen=True)
class _CodedTile:
    tile: Tile
    widths: Widths
    radius: float
    pairs: np.ndarray
    cells: Cells

    def blurs(self, queries: int) -> bool:
        """Whether measuring faint queries against its faint patches costs more than a pass."""
        # A key's last value, the length of the rest, picks out the few cells that may be faint.
        low = np.flatnonzero(self.cells.boxes[:, 1, -1] < _FAINT)
        enough = 8 * self.tile.rows * self.tile.cols / queries
        if len(low) * CELL <= enough:
            return False
        faint = low[np.abs(self.cells.boxes[low]).max(axis=(1, 2)) < _FAINT]
        return bool(self.cells.sizes[faint].sum() > enough)


class ExactSearcher:
    def __init__(self, vectors: np.ndarray, options: SearchOptions) -> None:
        self._dimensions, self._eps = vectors.shape[1], options.eps
        size = options.patch_size
        self._basis, self._spectral = Basis(vectors, size), SpectralSearcher(vectors, options)
        self._filters = lru_cache(4)(self._basis.filters)
        self._code = lru_cache(6)(self._basis.code)
        self._widths, self._credit = Widths.first(size, self._dimensions // size**2), _FIRST_CREDIT
        # Under a budget nothing is learnt from earlier images, so that the result is repeatable.
        self._adaptive = options.budget is None
        self._thread = threading.local()

    def search(self, tile: Tile, matches: Matches, allowance: Allowance) -> Effort:
        job, row = _Job(matches, allowance.distances.copy(), Effort()), 0
        while row < tile.rows:
            widths = self._widths
            most_rows = max(1, _CODE_MEMORY // (2 * widths.whole * tile.pitch))
            in_debt = self._credit < 0
            strips = 1 if in_debt else -(-(tile.rows - row) // most_rows)
            part = strip(tile, row, row + -(-(tile.rows - row) // strips))
            seconds = max(allowance.seconds - job.effort.seconds, 0) / strips
            if in_debt:
                self._credit += _REFUND
                job.effort.add(self._spectral.search(part, matches, Allowance(job.left, seconds)))
                row += part.rows
            elif self._search_strip(part, widths, job, job.effort.seconds + seconds):
                row += part.rows
        return job.effort

    def _search_strip(self, tile: Tile, widths: Widths, job: _Job, until: float) -> bool:
        """False if the codes proved far too short, and the strip must be searched again.

        Faint queries that would meet many faint patches wait for another pass, at a finer scale.
        """
        pending, first, patches = job.left > 0, True, tile.rows * tile.cols
        rival = spectral_cost(tile, int(np.count_nonzero(pending)))
        may_give_up = self._adaptive and not widths.is_complete
        allowed = _MOST_WASTE + max(self._credit, 0) / 2
        waste = allowed * rival / widths.distance_cost if may_give_up else np.inf
        while pending.any():
            extents = self._basis.lengths + job.matches.thresholds
            radius = self._radius(tile, self._basis.lengths[pending], extents[pending])
            codes = project(tile, self._filters(widths.whole), widths.lead, radius, self._memory())
            positions = contenders(tile, codes.energies, job.matches.k)
            coded = _CodedTile(
                tile, widths, radius, codes.pairs, build_cells(positions, codes.keys)
            )
            faint = pending & (extents < _FAINT * radius / CODE_RADIUS)
            waiting = int(np.count_nonzero(faint))
            if not (0 < waiting < np.count_nonzero(pending) and coded.blurs(waiting)):
                faint[:] = False
            work = self._sweep(coded, pending & ~faint, job, until, waste)
            if work.outcome == TOO_LOOSE:
                self._widths = widths.widened()
                self._credit -= widths.cost(work, patches) / rival
                return False
            if first and self._adaptive:
                self._widths = widths.adjusted(work, patches)
                saved = 1 - widths.cost(work, patches) / rival
                self._credit = min(self._credit + saved, _MOST_CREDIT)
            pending, first = faint, False
        return True

    def _sweep(
        self, coded: _CodedTile, taking_part: np.ndarray, job: _Job, until: float, waste: float
    ) -> Work:
        queries = self._code(coded.widths.whole, coded.widths.lead, coded.radius, self._eps)
        key_reaches = [np.full(len(job.left), np.inf)]
        if np.isinf(job.matches.thresholds[taking_part]).any():
            # Queries with no threshold yet first get one from the cells nearest to them.
            key_reaches.insert(0, 0.1 * CODE_RADIUS / coded.radius * self._basis.lengths)
        left, started = job.left * taking_part, now()
        stop_at = started + until - job.effort.seconds
        for key_reach in key_reaches:
            limits = Limits(left, key_reach.astype(np.float32), stop_at, waste)
            work = sweep(coded.tile, coded.pairs, coded.cells, queries, limits, job.matches.table)
            job.effort.add(Effort(work.distances, 0, work.outcome == OUT_OF_TIME))
        job.effort.seconds += now() - started
        job.left[taking_part] = left[taking_part]
        return work

    def _radius(self, tile: Tile, lengths: np.ndarray, extents: np.ndarray) -> float:
        """The length beyond which patches are cut short. The less it is, the finer the codes.

        It holds every query, and all possible matches of most. It moves in steps, so that the
        queries are seldom coded again.
        """
        rank = len(extents) * 19 // 20
        longest = np.partition(extents, rank)[rank]
        if tile.floor:
            longest = min(longest, 1.0)
        elif longest == np.inf:
            longest = max(tile.planes.max(), -tile.planes.min()) * self._dimensions**0.5
        return 2 ** (math.ceil(4 * math.log2(1.01 * max(longest, lengths.max(), 1e-9))) / 4)

    def _memory(self) -> np.ndarray:
        """Reused, because touching fresh pages would cost as much as filling them."""
        if not hasattr(self._thread, "memory"):
            self._thread.memory = aligned(_CODE_MEMORY // 4, np.int32)
        return self._thread.memory
