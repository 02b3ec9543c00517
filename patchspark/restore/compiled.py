"""Compiles restoration's few loops, which unlike the search kernels allocate their results."""

from collections.abc import Callable
from contextlib import suppress
from typing import ParamSpec, TypeVar

import numba

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


def compiled(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Release the GIL, and cache the machine code where there is a place for it."""
    # Only contraction to fused multiply-adds is allowed: the order of every sum stays as written.
    loop = numba.njit(nogil=True, fastmath={"contract"})(function)
    with suppress(RuntimeError, OSError):  # An executor may have a read-only package and no home.
        loop.enable_caching()
    return loop
