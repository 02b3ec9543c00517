"""The discrete Fourier transform of small squares, with a different square in each vector lane.

A complex value is a vector of real parts followed by a vector of imaginary parts.
"""

import cmath
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from patchspark.jit import inline, kernel, simd
from patchspark.jit.simd import Code, operation

LANES = 16 if simd.WIDE == 64 else 8
VALUE = 2 * LANES
"""The floats in one complex value."""

_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_Complex = tuple[Any, Any]


def _butterflies(
    code: Code, read: Callable[[int], _Complex], points: range
) -> Iterator[tuple[int, _Complex]]:
    """Emit the radix-2 transform of `points`. Depth first, so most values stay in registers."""
    if len(points) == 1:
        yield 0, read(points[0])
        return
    builder, half = code.builder, len(points) // 2
    even, odd = (dict(_butterflies(code, read, points[parity::2])) for parity in (0, 1))
    for k in range(half):
        (a, b), (c, d) = even[k], odd[k]
        if 2 * k == half:
            c, d = d, builder.fneg(c)
        elif k:
            turn = cmath.exp(-1j * cmath.pi * k / half)
            cosine, sine = _VECTOR(turn.real), _VECTOR(turn.imag)
            c, d = (
                code.lanewise("fmuladd", c, cosine, builder.fmul(d, _VECTOR(-turn.imag))),
                code.lanewise("fmuladd", c, sine, builder.fmul(d, cosine)),
            )
        yield k, (builder.fadd(a, c), builder.fadd(b, d))
        yield k + half, (builder.fsub(a, c), builder.fsub(b, d))


@operation(lambda *arguments: types.void)
def _transform(code: Code, source: Any, target: Any, side: Any) -> None:
    """From `side` values in a row to as many, one in each row of a square."""
    count, builder = code.arguments[2].literal_value, code.builder

    def address(argument: int, array: Any, value: int, part: int) -> Any:
        return code.address(argument, array, side.type(value * VALUE + part * LANES), _VECTOR)

    def read(point: int) -> _Complex:
        real, imaginary = (builder.load(address(0, source, point, i), align=4) for i in (0, 1))
        return real, imaginary

    for k, parts in _butterflies(code, read, range(count)):
        for i in (0, 1):
            builder.store(parts[i], address(1, target, k * (count + 1), i), align=4)


@kernel
def transform(row: np.ndarray, target: np.ndarray, side: int) -> None:
    """Transform a row into the column that starts at `target[0]`.

    A square's rows hold `side + 1` values, so that a column does not crowd one set of the cache.
    """
    if side == 32:
        _transform(row, target, 32)
    else:
        _transform(row, target, 64)


@inline
def transform_rows(source: np.ndarray, target: np.ndarray) -> None:
    """Transform each row of one square into a column of another. Twice makes a 2-D transform."""
    side, flat = len(source), target.reshape(target.size)
    for row in range(side):
        transform(source[row].reshape(-1), flat[row * VALUE :], side)
