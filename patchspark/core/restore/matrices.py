"""Small matrices for compiled code, in which a call to BLAS would cost more than the product."""

import numpy as np

from patchspark.core.restore.planes import Floats
from patchspark.jit import allocating_kernel, inline
from patchspark.jit.simd import add_product, load, splat, store

LANES = 16


@allocating_kernel
def aligned(rows: int, columns: int) -> Floats:
    """Zeros that start on a cache line, so that no vector straddles two."""
    room = np.zeros(rows * columns + LANES, np.float32)
    start = -np.intp(room.ctypes.data // 4) % LANES
    return room[start : start + rows * columns].reshape(rows, columns)


def widened(matrix: np.ndarray, multiple: int, spare_rows: int = 0) -> Floats:
    """An aligned copy, with zeros added up to a multiple of columns."""
    rows, columns = matrix.shape
    copy = aligned(rows + spare_rows, -(-columns // multiple) * multiple)
    copy[:rows, :columns] = matrix
    return copy


@inline
def multiply(
    left: np.ndarray, right: np.ndarray, out: np.ndarray, rows: int, inner: int, width: int
) -> None:
    """`out = left @ right` on their leading parts, in blocks of 8 rows by 16 columns.

    `left` may have any strides.
    """
    stride = out.shape[1]
    for row in range(0, rows, 8):
        for column in range(0, width, LANES):
            a = b = c = d = e = f = g = h = splat(out.dtype.type(0), LANES)
            for k in range(inner):
                lanes = load(right, k * right.shape[1] + column, LANES)
                a, b = add_product(a, lanes, left[row, k]), add_product(b, lanes, left[row + 1, k])
                c = add_product(c, lanes, left[row + 2, k])
                d = add_product(d, lanes, left[row + 3, k])
                e = add_product(e, lanes, left[row + 4, k])
                f = add_product(f, lanes, left[row + 5, k])
                g = add_product(g, lanes, left[row + 6, k])
                h = add_product(h, lanes, left[row + 7, k])
            for down, lanes in enumerate((a, b, c, d, e, f, g, h)):
                store(out, (row + down) * stride + column, lanes)
