"""The best matches found so far: the accumulator of a search."""

from dataclasses import dataclass

import numpy as np

from patchspark.core.search.kernels.topk import NOWHERE, SIDE_BITS, Table, merge

_SIDE_MASK = (1 << SIDE_BITS) - 1


def to_place(image: np.ndarray | int, row: np.ndarray | int, col: np.ndarray | int) -> np.ndarray:
    """Pack an image number and a top-left pixel into one integer that sorts as they do."""
    return (np.asarray(image, np.int64) << SIDE_BITS | row) << SIDE_BITS | col


def from_place(places: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Image numbers, rows and columns."""
    return places >> 2 * SIDE_BITS, places >> SIDE_BITS & _SIDE_MASK, places & _SIDE_MASK


@dataclass(frozen=True, eq=False)
class Matches:
    """At most k matches for each query, ordered by distance and then by place.

    Both arrays have shape (queries, k). Images are numbered in id order, so the order of places is
    that of image id, row and column.
    """

    distances: np.ndarray
    places: np.ndarray

    @classmethod
    def empty(cls, queries: int, k: int, within: np.ndarray | float = np.inf) -> "Matches":
        """No matches yet. Only those `within` a distance, by query, will be let in."""
        distances = np.empty((queries, k))
        distances.T[:] = within
        return cls(distances, np.full((queries, k), NOWHERE))

    @property
    def table(self) -> Table:
        return Table(self.distances, self.places)

    @property
    def k(self) -> int:
        return self.places.shape[1]

    @property
    def found(self) -> np.ndarray:
        """Which slots hold a match."""
        return self.places != NOWHERE

    @property
    def thresholds(self) -> np.ndarray:
        """By query, the farthest that a new match may be."""
        return self.distances[:, -1]

    def copy(self) -> "Matches":
        return Matches(self.distances.copy(), self.places.copy())

    def merge(self, other: "Matches") -> "Matches":
        """The best k of both. Order, grouping and repetition do not affect the result."""
        merged = Matches(np.empty(self.places.shape), np.empty(self.places.shape, np.int64))
        merge(self.table, other.table, merged.table)
        return merged
