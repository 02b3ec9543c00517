"""What kernels need from the machine, beyond arithmetic: a clock and memory hints."""

import ctypes
import math
import time
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from patchspark.jit.simd import Code, operation

_BYTE, _I32, _I64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)
_CACHE_LINE = 64

# Once glibc has freed a block this large, it keeps smaller ones for reuse. Otherwise every tile's
# arrays would be fresh pages, and faulting them in would take a tenth of a search.
np.empty(31 << 20, np.uint8)


def now() -> float:
    """The time on the clock that `clock` reads."""
    return time.clock_gettime(time.CLOCK_MONOTONIC)


@operation(lambda: types.float64)
def clock(code: Code) -> Any:
    builder, real = code.builder, ir.DoubleType()
    slot = cgutils.alloca_once(builder, ir.LiteralStructType([_I64, _I64]))
    code.call("clock_gettime", _I32, _I32(time.CLOCK_MONOTONIC), slot)
    seconds, nanoseconds = (
        builder.sitofp(builder.extract_value(builder.load(slot), field), real) for field in (0, 1)
    )
    return builder.fadd(seconds, builder.fmul(nanoseconds, real(1e-9)))


@operation(lambda array, index: types.void)
def prefetch(code: Code, array: Any, index: Any) -> None:
    address = code.address(0, array, index, _BYTE)
    code.call("llvm.prefetch.p0", ir.VoidType(), address, _I32(0), _I32(3), _I32(1))


@operation(lambda array, start, count: types.void)
def shift_right(code: Code, array: Any, start: Any, count: Any) -> None:
    """Move `count` elements from flat index `start` one place up."""
    source = code.address(0, array, start, _BYTE)
    target = code.address(0, array, code.builder.add(start, start.type(1)), _BYTE)
    cgutils.raw_memmove(code.builder, target, source, count, code.arguments[0].dtype.bitwidth // 8)


@operation(lambda bits: types.int64)
def lowest_bit(code: Code, bits: Any) -> Any:
    return code.builder.cttz(bits, ir.IntType(1)(0))


@operation(lambda bits: types.int64)
def count_set(code: Code, bits: Any) -> Any:
    return code.builder.ctpop(bits)


def aligned(shape: int | tuple[int, ...], dtype: type) -> np.ndarray:
    """An uninitialised array that starts on a cache line, so that no vector straddles two."""
    size = (math.prod(shape) if isinstance(shape, tuple) else shape) * np.dtype(dtype).itemsize
    raw = np.empty(size + _CACHE_LINE, np.uint8)
    start = -ctypes.addressof(ctypes.c_char.from_buffer(raw.data)) % _CACHE_LINE
    return np.ndarray(shape, dtype, raw, start)


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def scattered(count: int) -> np.ndarray:
    """An order of `range(count)` whose every prefix is spread evenly.

    In sorted order, a query would approach its matches and improve on them at every step.
    """
    return np.argsort(np.arange(count) * 0.6180339887 % 1)
