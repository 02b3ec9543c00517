"""The accumulator behind every prior: per-cluster sums of outer products."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from patchspark.core.restore.planes import Floats, Indices

# Rows are rounded to 16-bit fixed point, 32 times finer than an 8-bit pixel, with a range of +-4.
# Their products then add up exactly, so a prior does not depend on how the corpus was partitioned.
_UNIT = 8192
# Adding one photo at a time would stream all the sums through the cache for a few rows each.
_PENDING_BYTES = 32 << 20


class ClusterSums:
    """For each cluster, the number of rows and the sum of `outer(row[:inputs], row)`.

    With `inputs` below the row's width these are the normal equations of a regression from the
    head of a row onto its tail; with the full width they are second moments.
    """

    def __init__(self, clusters: int, inputs: int, width: int) -> None:
        self.counts = np.zeros(clusters, np.int64)
        self._products = np.zeros((clusters, inputs, width), np.int64)
        self._rows: list[NDArray[np.int16]] = []
        self._labels: list[Indices] = []

    def add(self, rows: Floats, labels: Indices) -> None:
        """Add each row to the cluster that its label names."""
        self.counts += np.bincount(labels, minlength=len(self.counts))
        self._rows.append(np.rint(rows * _UNIT).astype(np.int16))
        self._labels.append(labels)
        if sum(pending.nbytes for pending in self._rows) > _PENDING_BYTES:
            self._flush()

    def merge(self, other: Self) -> Self:
        """Add another accumulator into this one. The order of merges does not matter."""
        other._flush()
        self.counts += other.counts
        self._products += other._products
        return self

    def products(self) -> NDArray[np.float64]:
        """Return the sums, shaped (clusters, inputs, width)."""
        self._flush()
        return self._products / _UNIT**2

    def __getstate__(self) -> dict[str, Any]:
        self._flush()
        return self.__dict__

    def _flush(self) -> None:
        if not self._rows:
            return
        rows, labels = np.concatenate(self._rows), np.concatenate(self._labels)
        self._rows, self._labels = [], []
        inputs = self._products.shape[1]
        for cluster, members in enumerate(members_by_label(labels, len(self.counts))):
            # Exact in float64: each product is below 2**30, and there are fewer than 2**23 rows.
            block = rows[members].astype(np.float64)
            self._products[cluster] += (block[:, :inputs].T @ block).astype(np.int64)


def members_by_label(labels: Indices, clusters: int) -> list[Indices]:
    """Return the positions that hold each label from 0 to `clusters - 1`."""
    order = np.argsort(labels.astype(np.uint16), kind="stable")  # 16-bit keys get a radix sort
    return np.split(order, np.cumsum(np.bincount(labels, minlength=clusters))[:-1])
