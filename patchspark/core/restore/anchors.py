"""Anchors: k-means centres that sort patches by their shape."""

import numpy as np
from scipy import sparse

from patchspark.core.restore.planes import Floats, Indices

_BLOCK_ROWS = 128  # keeps a block of scores in the second-level cache
_ITERATIONS = 8


def nearest_anchor(keys: Floats, anchors: Floats) -> Indices:
    """Return the index of the anchor nearest to each key."""
    # A column of ones lets the matrix product subtract each anchor's half squared norm as well.
    keys = np.column_stack([keys, np.ones(len(keys), np.float32)])
    scorer = np.vstack([anchors.T, -0.5 * np.square(anchors).sum(axis=1)])
    labels = np.empty(len(keys), np.intp)
    for start in range(0, len(keys), _BLOCK_ROWS):
        block = slice(start, start + _BLOCK_ROWS)
        labels[block] = (keys[block] @ scorer).argmax(axis=1)
    return labels


def find_anchors(keys: Floats, count: int) -> Floats:
    """Run Lloyd's k-means on shuffled keys, starting from the first `count` of them."""
    anchors = keys[:count].copy()
    positions = np.arange(len(keys))
    for _ in range(_ITERATIONS):
        labels = nearest_anchor(keys, anchors)
        membership = sparse.csr_array(
            (np.ones(len(keys)), (labels, positions)), shape=(len(anchors), len(keys))
        )
        sizes = np.bincount(labels, minlength=len(anchors))
        used = sizes > 0
        anchors[used] = (membership @ keys)[used] / sizes[used, None]
    return anchors
