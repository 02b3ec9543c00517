"""Exact Euclidean search by Fourier transforms, for large patches and noise, where bounds fail."""

import math

import numpy as np

from patchspark.core.search.kernels.correlation import (
    GROUP,
    Blocks,
    Squares,
    Terms,
    correlate,
    transform_blocks,
)
from patchspark.core.search.kernels.distance import Tile, scoring_slack
from patchspark.core.search.kernels.planar import split_channels
from patchspark.core.search.kernels.repeats import strike_out
from patchspark.core.search.matches import Matches
from patchspark.core.search.methods.base import Allowance, Effort
from patchspark.imaging.layout import grid
from patchspark.jit.system import now, round_up, scattered
from patchspark.options.search import SearchOptions

_SPECTRA_MEMORY = 24 << 20
"""Bytes for the spectra of the blocks that are searched together."""

_UNDERFLOW = 1e-30


def _block_side(size: int) -> int:
    """A larger block overlaps its neighbours less, and fits the cache worse."""
    return 32 if size <= 14 else 64


def spectral_cost(tile: Tile, queries: int) -> float:
    """Roughly the cycles that a tile takes, in the units of `Widths.cost`."""
    side, channels = _block_side(tile.size), tile.planes.shape[2]
    step = side - tile.size + 1
    blocks = math.ceil(tile.rows / step) * math.ceil(tile.cols / step)
    each_query = (blocks + 2 * channels) * (0.7 + 0.1 * channels) * (side / 32) ** 0.5
    return side**2 * (round_up(queries, 16) * each_query + 5 * blocks * channels)


class SpectralSearcher:
    """It keeps no budget: a query takes part fully, or not at all."""

    def __init__(self, vectors: np.ndarray, options: SearchOptions) -> None:
        self._vectors, self._eps = vectors, options.eps
        self._energies = np.einsum("ij,ij->i", vectors, vectors, dtype=np.float64)

    def search(self, tile: Tile, matches: Matches, allowance: Allowance) -> Effort:
        side, channels = _block_side(tile.size), tile.planes.shape[2]
        starts = (np.arange(0, count, side - tile.size + 1) for count in (tile.rows, tile.cols))
        corners = np.column_stack(grid(*starts))
        # An odd block's partner lies below the tile, and holds no patch.
        corners = np.pad(corners, [(0, len(corners) % 2), (0, 0)], constant_values=len(tile.planes))
        couples = corners.reshape(-1, 2, 2)[scattered(len(corners) // 2)]
        shape = (side // 2 + 1, side, channels, 4)
        parts = np.array_split(couples, 1 + len(couples) * 4 * math.prod(shape) // _SPECTRA_MEMORY)
        queries = np.flatnonzero(allowance.distances)
        groups = np.split(queries, range(GROUP, len(queries), GROUP))
        terms, squares = self._terms(tile, matches.k), Squares.of(side, channels)
        effort, share, spent = Effort(), allowance.seconds / (len(parts) * len(groups)), 0.0
        for part in parts:
            spectra, errors = np.empty((len(part), *shape), np.float32), np.empty((len(part), 2))
            blocks = Blocks(part, spectra, errors)
            transform_blocks(tile, terms.gains, blocks, squares)
            if share < math.inf:  # An empty run, so that no deadline pays for compiling.
                nothing = blocks._replace(corners=part[:0])
                correlate(
                    tile, nothing, terms, self._vectors, queries[:0], 0.0, squares, matches.table
                )
            for group in groups:
                started, spent = now(), spent + share
                stop_at = started + spent - effort.seconds
                distances, finished = correlate(
                    tile, blocks, terms, self._vectors, group, stop_at, squares, matches.table
                )
                effort.add(Effort(distances, now() - started, not finished))
        return effort

    def _terms(self, tile: Tile, k: int) -> Terms:
        energies = split_channels(tile)[1]
        gains = np.ones_like(energies)
        if tile.floor:
            gains /= np.maximum(np.sqrt(energies), np.float32(tile.floor))
        strike_out(tile, energies, k)
        half = (1 - scoring_slack(tile.size, tile.planes.shape[2])) / 2
        return Terms(
            gains,
            np.float32(-half) * gains**2 * energies,
            half * self._energies - _UNDERFLOW,
            np.sqrt(self._energies),
            1 / (1 + self._eps),
        )
