"""Exact search among loose vectors, laid out as the one-pixel patches of a tile."""

import numpy as np
from scipy.fft import idct

from patchspark.core.search.kernels.distance import Tile
from patchspark.core.search.matches import Matches, from_place, to_place
from patchspark.core.search.methods.base import UNLIMITED, Allowance
from patchspark.core.search.methods.exact import ExactSearcher
from patchspark.options.search import SearchOptions

_ROW = 64


def search_axes(vectors: np.ndarray) -> np.ndarray:
    """A rotation after which the search's cosine basis meets these vectors' principal axes.

    Multiplying queries and points by it changes no distance, and makes the bounds tighter.
    """
    sample = vectors[:: 1 + len(vectors) // 20_000].astype(np.float64)
    axes = np.linalg.eigh(sample.T @ sample).eigenvectors[:, ::-1]
    return idct(axes, axis=1, norm="ortho").astype(np.float32)


def leading_coordinates(vectors: np.ndarray) -> np.ndarray:
    """Of rotated vectors: the three coordinates by which the search sorts points into cells."""
    return vectors @ idct(np.eye(3, vectors.shape[1], dtype=np.float32), axis=1, norm="ortho").T


def search_order(vectors: np.ndarray) -> np.ndarray:
    """Of rotated queries: an order in which those that visit a cell are neighbours in memory."""
    leading = leading_coordinates(vectors)
    return np.lexsort(np.floor(leading / (leading.std() / 3 or 1)).T[::-1])


class PointSearcher:
    def __init__(self, vectors: np.ndarray) -> None:
        self._searcher = ExactSearcher(vectors, SearchOptions(), size=1)
        self._searcher.keep_first_widths()

    def improve(self, best: Matches, points: np.ndarray, places: np.ndarray) -> Matches:
        """`best`, merged with the matches among `points`, which are known by their `places`."""
        order = np.argsort(places)  # So that ties fall as they do in a merge.
        found = Matches.empty(len(best.places), best.k, best.thresholds)
        whole = len(order) - len(order) % _ROW
        for start, stop in ((0, whole), (whole, len(order))):
            if start < stop:
                cols = min(stop - start, _ROW)
                planes = points[order[start:stop]].reshape(-1, cols, points.shape[1])
                origin = int(to_place(0, start // _ROW, 0))
                tile = Tile(planes, 1, len(planes), cols, _ROW, origin, 0.0, False)
                allowance = Allowance(np.full(len(best.places), UNLIMITED), np.inf)
                self._searcher.search(tile, found, allowance)
        filled = found.found
        _, rows, cols_found = from_place(found.places[filled])
        found.places[filled] = places[order[rows * _ROW + cols_found]]
        return best.merge(found)
