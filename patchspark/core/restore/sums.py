"""The accumulator behind every prior: per-cluster sums of outer products."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from patchspark.core.restore.matrices import LANES, aligned, multiply
from patchspark.core.restore.planes import Floats, Indices
from patchspark.jit import allocating_kernel, kernel

# Rows are rounded to 16-bit fixed point, 32 times finer than an 8-bit pixel, with a range of +-4.
# Their products then add up exactly, so a prior does not depend on how the corpus was partitioned.
_UNIT = 8192
# Adding one photo at a time would stream all the sums through the cache for a few rows each.
_PENDING_BYTES = 32 << 20
_BLOCK_ROWS = 128


class ClusterSums:
    """For each cluster, the number of rows and the sum of `outer(row[:inputs], row)`.

    With `inputs` below the row's width these are the normal equations of a regression from the
    head of a row onto its tail; with the full width they are second moments.
    """

    def __init__(self, clusters: int, inputs: int, width: int) -> None:
        self.counts = np.zeros(clusters, np.int64)
        self._products = np.zeros((clusters, inputs, width), np.int64)
        self._rows: list[NDArray[np.int16]] = []
        self._labels: list[NDArray[np.uint16]] = []

    def add(self, labels: Indices, *columns: Floats) -> None:
        """Add each row to the cluster that its label names. `columns` lie side by side."""
        self.counts += np.bincount(labels, minlength=len(self.counts))
        rows, start = np.empty((len(labels), self._products.shape[2]), np.int16), 0
        for part in columns:
            _round_into(rows, start, part)
            start += part.shape[1]
        self._rows.append(rows)
        self._labels.append(labels.astype(np.uint16))  # 16-bit keys get a radix sort
        self._flush_if_full()

    def merge(self, other: Self) -> Self:
        """Add another accumulator into this one. The order of merges does not matter."""
        # Rows that still wait are handed over as they are, to be summed in larger blocks.
        self._rows += other._rows
        self._labels += other._labels
        self._flush_if_full()
        return self.add_arrays(other.counts, other._products)

    def products(self) -> NDArray[np.float64]:
        """Return the sums, shaped (clusters, inputs, width)."""
        self._flush()
        return self._products / _UNIT**2

    def to_arrays(self) -> dict[str, np.ndarray]:
        self._flush()
        return {"counts": self.counts, "products": self._products}

    def add_arrays(self, counts: np.ndarray, products: np.ndarray) -> Self:
        """Add what `to_arrays` gave."""
        self.counts += counts
        self._products += products
        return self

    def __getstate__(self) -> dict[str, Any]:
        self._flush()
        return self.__dict__

    def _flush_if_full(self) -> None:
        if sum(pending.nbytes for pending in self._rows) > _PENDING_BYTES:
            self._flush()

    def _flush(self) -> None:
        if not self._rows:
            return
        rows, labels = np.concatenate(self._rows), np.concatenate(self._labels)
        self._rows, self._labels = [], []
        _add_products(rows, labels, np.argsort(labels, kind="stable"), self._products)


@allocating_kernel
def _add_products(
    rows: NDArray[np.int16], labels: NDArray[np.uint16], order: Indices, sums: NDArray[np.int64]
) -> None:
    """Exact in float64: each product is below 2**30, and a block has few rows."""
    _, inputs, width = sums.shape
    padded = -(-width // LANES) * LANES
    block = aligned(_BLOCK_ROWS, 2 * padded).view(np.float64)
    products = aligned(padded, 2 * padded).view(np.float64)
    count = 0
    for place, row in enumerate(order):
        for column in range(width):
            block[count, column] = rows[row, column]
        count += 1
        if (
            count == _BLOCK_ROWS
            or place + 1 == len(order)
            or labels[order[place + 1]] != labels[row]
        ):
            multiply(block.T, block, products, inputs, count, width)
            total, count = sums[labels[row]], 0
            for down in range(inputs):
                for across in range(width):
                    total[down, across] += np.int64(products[down, across])


@kernel
def _round_into(rows: NDArray[np.int16], start: int, part: Floats) -> None:
    for row in range(len(part)):
        target = rows[row, start:]
        for place in range(part.shape[1]):
            target[place] = np.int32(np.rint(part[row, place] * np.float32(_UNIT)))
