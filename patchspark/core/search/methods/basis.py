"""The orthonormal basis behind the exact search's bounds, and the queries' codes in it."""

import numpy as np

from patchspark.core.search.kernels.distance import UNIT_ROUNDOFF
from patchspark.core.search.kernels.projection import (
    CODE_RADIUS,
    KEY_CHOICES,
    KEY_WIDTH,
    Filters,
)
from patchspark.core.search.kernels.scratch import CodedQueries
from patchspark.jit.system import aligned

LONGEST_CODE = 256
"""In slots. Longer codes would cost more than a search by Fourier transforms."""

RESIDUALS = 4
"""The slots of a code that are not coordinates."""

_SHRINK = 0.998
"""Coordinates are shrunk by this, which leaves every residual a share of its patch's length.

A residual is a square root, and near zero that would magnify rounding errors a thousandfold.
"""


def _cosines(size: int) -> np.ndarray:
    """The orthonormal DCT-II, one basis vector in each row."""
    angles = np.outer(np.arange(size), np.arange(size) + 0.5) * np.pi / size
    matrix = np.cos(angles)
    return matrix / np.linalg.norm(matrix, axis=1, keepdims=True)


def _couples(size: int) -> np.ndarray:
    """`_cosines`, with a row of zeros if that is needed to give the last even one a partner."""
    return np.pad(_cosines(size), [(0, size % 2), (0, 0)])


def basis_length(size: int, channels: int) -> int:
    """The coordinates in a whole code, with the zeros that complete their couples."""
    return (size + size % 2) * size * channels


class Basis:
    """The cosine transform along rows, columns and channels, strongest in the queries first.

    Across red, green and blue it gives brightness and two colour differences. Vectors are ranked
    two at a time, an even and an odd one down the rows, since those are computed together.
    """

    def __init__(self, vectors: np.ndarray, size: int) -> None:
        self._vectors, self._size = vectors, size
        self._channels = vectors.shape[1] // size**2
        self._spatial, self._mixing = _couples(size), _cosines(self._channels)
        self._along = np.kron(self._spatial[:size], self._mixing).T
        shape = (len(self._spatial), size, self._channels)
        sample = np.square(self._transform(vectors[:: -(-len(vectors) // 2048)]))
        shares = sample / np.maximum(sample.sum(axis=1, keepdims=True), 1e-30)
        # A photo's spectrum counts as a few more queries, in case there are hardly any.
        down, across, channel = np.indices(shape).reshape(3, -1)
        typical = (down < size) / ((1 + np.hypot(down, across)) ** 2 * 20.0**channel)
        strengths = shares.sum(axis=0) + 8 * typical / typical.sum()
        couples = np.column_stack([np.flatnonzero(down % 2 == parity) for parity in (0, 1)])
        self._order = couples[np.argsort(-strengths[couples].sum(axis=1), kind="stable")].ravel()
        self._frequencies = np.unravel_index(self._order[::2], shape)
        firsts = strengths[self._order[:KEY_CHOICES]]
        self._key = np.argsort(-firsts, kind="stable")[: KEY_WIDTH - 1]
        self.lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors, dtype=np.float64))
        self._parts = np.eye(2)[np.minimum(channel[self._order], 1)]
        """By coordinate, a one under brightness or under colour."""
        coordinates, energies = [], []
        for chunk in np.array_split(vectors, 1 + vectors.size // 2**18):
            transformed = self._transform(chunk)[:, self._order]
            coordinates.append(np.float32(_SHRINK * transformed[:, :LONGEST_CODE]))
            energies.append(np.square(transformed) @ self._parts)
        self._coordinates, self._energies = np.concatenate(coordinates), np.concatenate(energies)

    def _transform(self, vectors: np.ndarray) -> np.ndarray:
        span = self._size * self._channels
        lines = (vectors.reshape(-1, span) @ self._along).reshape(-1, self._size, span)
        return (self._spatial @ lines).reshape(len(vectors), -1)

    def _halves(self, couples: np.ndarray) -> np.ndarray:
        """The first halves of these couples of filters. A middle tap is met twice, so is halved."""
        taps = np.arange(len(self._spatial) // 2)
        halves = self._spatial[:, taps] / (1 + (2 * taps == self._size - 1))
        return halves.reshape(-1, 2, len(taps))[couples].swapaxes(1, 2)

    def filters(self, width: int) -> Filters:
        """The filters for codes of `width` slots. Slots beyond the basis stay zero."""
        count = (width - RESIDUALS) // 2
        down, across, channel = (axis[:count] for axis in self._frequencies)
        used, couple = np.unique(channel * self._size + across // 2, return_inverse=True)
        spare = count - len(down)
        source = np.pad(2 * couple + across % 2, (0, spare))
        columns = np.pad(_SHRINK * self._halves(down // 2), [(0, spare), (0, 0), (0, 0)])
        order = np.argsort(source, kind="stable")  # So that a source is fetched once.
        return Filters(
            self._mixing.astype(np.float32),
            used // self._size,
            np.ascontiguousarray(self._halves(used % self._size), np.float32),
            source[order],
            np.ascontiguousarray(columns[order], np.float32),
            order + 1,
            self._key,
        )

    def code(self, width: int, lead: int, radius: float, eps: float) -> CodedQueries:
        """The queries, coded as `kernels.projection.project` codes patches."""
        scale, scales = CODE_RADIUS / radius, CODE_RADIUS / np.maximum(self.lengths, radius)
        kept, key = self._coordinates[:, : width - RESIDUALS], self._coordinates[:, self._key]

        def residuals(some: np.ndarray) -> np.ndarray:
            parts = self._parts[: some.shape[1]]
            taken = np.square(some, dtype=np.float64) @ parts
            return np.rint(np.sqrt(np.maximum(self._energies - taken, 0)) * scales[:, None])

        codes = aligned((len(kept), width), np.int16)
        codes[:] = 0
        codes[:, :2], codes[:, -2:] = residuals(kept[:, : lead - 2]), residuals(kept)
        codes[:, 2 : 2 + kept.shape[1]] = np.rint(kept * scales[:, None].astype(np.float32))
        rest = np.sqrt(np.maximum(self.lengths**2 - _energies(key), 0))
        error = self._relative_error(kept.shape[1])
        return CodedQueries(
            self._vectors,
            codes.view(np.int32),
            np.ascontiguousarray(np.rint(np.vstack([key.T, rest]) * scales), np.float32),
            _energies(codes[:, :lead]),
            lead,
            scale * (1 / (1 + eps) + error),
            scale * error * self.lengths,
        )

    def _relative_error(self, count: int) -> float:
        """How far float32 can move a patch's code and a query's, as a share of their length."""
        coordinate = (2 * self._size + self._channels + 3) * UNIT_ROUNDOFF
        energy = 2 * coordinate * (count**0.5 + self._channels**0.5 + 1) + count * UNIT_ROUNDOFF
        return energy / (1 - _SHRINK**2) ** 0.5 + 2 * energy


def _energies(rows: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", rows, rows, dtype=np.float64)
