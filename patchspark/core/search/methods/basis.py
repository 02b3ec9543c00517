"""The orthonormal basis behind the exact search's bounds, and the queries' codes in it."""

import numpy as np

from patchspark.core.search.kernels.projection import CODE_RADIUS, KEY_WIDTH, Filters
from patchspark.core.search.kernels.scratch import CodedQueries
from patchspark.jit.system import aligned

_UNIT_ROUNDOFF = 2.0**-24

_SHRINK = 0.998
"""Coordinates are shrunk by this, which leaves every residual a share of its patch's length.

A residual is a square root, and near zero that would magnify rounding errors a thousandfold.
"""


def _cosines(size: int) -> np.ndarray:
    """The orthonormal DCT-II, one basis vector in each row."""
    angles = np.outer(np.arange(size), np.arange(size) + 0.5) * np.pi / size
    matrix = np.cos(angles)
    return matrix / np.linalg.norm(matrix, axis=1, keepdims=True)


class Basis:
    """The cosine transform along rows, columns and channels, strongest in the queries first.

    Across red, green and blue it gives brightness and two colour differences.
    """

    def __init__(self, vectors: np.ndarray, size: int) -> None:
        self._vectors, self._size = vectors, size
        self._channels = vectors.shape[1] // size**2
        self._spatial, self._mixing = _cosines(size), _cosines(self._channels)
        shape = (size, size, self._channels)
        sample = np.square(self._transform(vectors[:: -(-len(vectors) // 2048)]))
        shares = sample / np.maximum(sample.sum(axis=1, keepdims=True), 1e-30)
        # A photo's spectrum counts as a few more queries, in case there are hardly any.
        down, across, channel = np.indices(shape).reshape(3, -1)
        typical = 1 / ((1 + np.hypot(down, across)) ** 2 * 20.0**channel)
        self._order = np.argsort(-(shares.sum(axis=0) + 8 * typical / typical.sum()), kind="stable")
        self._frequencies = np.unravel_index(self._order, shape)
        self.lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors, dtype=np.float64))
        chunks = np.array_split(vectors, 1 + vectors.size // 2**18)
        self._coordinates = np.concatenate(
            [np.float32(_SHRINK * self._transform(chunk)[:, self._order]) for chunk in chunks]
        )

    def _transform(self, vectors: np.ndarray) -> np.ndarray:
        size, dimensions = self._size, vectors.shape[1]
        lines = vectors.reshape(-1, dimensions // size) @ np.kron(self._spatial, self._mixing).T
        return (self._spatial @ lines.reshape(-1, size, dimensions // size)).reshape(-1, dimensions)

    def filters(self, width: int) -> Filters:
        """The filters for codes of `width` slots. Slots beyond the basis stay zero."""
        down, across, channel = (axis[: width - 2] for axis in self._frequencies)
        used, source = np.unique(channel * self._size + across, return_inverse=True)
        columns = (_SHRINK * self._spatial[down]).astype(np.float32)
        spare = width - 2 - len(down)
        return Filters(
            self._mixing.astype(np.float32),
            used // self._size,
            self._spatial[used % self._size].astype(np.float32),
            np.pad(source, (0, spare)),
            np.pad(np.tile(columns, 2), [(0, spare), (0, 0)]),
        )

    def code(self, width: int, lead: int, radius: float, eps: float) -> CodedQueries:
        """The queries, coded as `kernels.projection.project` codes patches."""
        scale, scales = CODE_RADIUS / radius, CODE_RADIUS / np.maximum(self.lengths, radius)
        kept = self._coordinates[:, : width - 2]

        def residual(count: int) -> np.ndarray:
            energy = np.einsum("ij,ij->i", kept[:, :count], kept[:, :count], dtype=np.float64)
            return np.sqrt(np.maximum(self.lengths**2 - energy, 0))

        codes = aligned((len(kept), width), np.int16)
        codes[:] = 0
        codes[:, 0] = np.rint(residual(lead - 1) * scales)
        codes[:, 1 : 1 + kept.shape[1]] = np.rint(kept * scales[:, None].astype(np.float32))
        codes[:, -1] = np.rint(residual(width - 2) * scales)
        keys = np.column_stack([codes[:, 1:KEY_WIDTH], np.rint(residual(KEY_WIDTH - 1) * scales)])
        error = self._relative_error(kept.shape[1])
        return CodedQueries(
            self._vectors,
            codes.view(np.int32),
            np.ascontiguousarray(keys.T, np.float32),
            np.einsum("ij,ij->i", codes[:, :lead], codes[:, :lead], dtype=np.float64),
            lead,
            scale * (1 / (1 + eps) + error),
            scale * error * self.lengths,
        )

    def _relative_error(self, count: int) -> float:
        """How far float32 can move a patch's code and a query's, as a share of their length."""
        coordinate = (2 * self._size + self._channels + 3) * _UNIT_ROUNDOFF
        energy = 2 * coordinate * (count**0.5 + self._channels**0.5 + 1) + count * _UNIT_ROUNDOFF
        return energy / (1 - _SHRINK**2) ** 0.5 + 2 * energy
