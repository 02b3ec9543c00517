"""Decides whether a search uses a GPU, and starts it. Nothing here imports torch unless it will."""

import ctypes
import logging
import os
import sys
import threading
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from typing import TYPE_CHECKING

import numpy as np

from patchspark.core.search.kernels.distance import Tile
from patchspark.core.search.matches import Matches
from patchspark.core.search.methods.base import Allowance, Effort
from patchspark.errors import InputError, PatchsparkError
from patchspark.options.search import SearchOptions

if TYPE_CHECKING:
    from patchspark.core.search.methods.gpu import GpuSearcher

logger = logging.getLogger(__name__)

_COLD_SECONDS, _WARM_SECONDS = 8.0, 1.0
"""What a GPU must save to repay its start: with importing torch, and without."""

_CAPABILITY_MAJOR = 75
"""The driver's number for that attribute of a device."""

_STARTING = threading.Lock()
_failures: list[str] = []
"""Why this process gave up on the GPU, if it did."""


class Gpu:
    """The GPU for one block of queries. Under `--device auto`, any failure leaves it unused."""

    def __init__(self, vectors: np.ndarray, options: SearchOptions) -> None:
        self._vectors, self._options = vectors, options
        self._is_required, self._saving, self._must_be_given = options.device == "cuda", 0.0, False
        self._searcher: GpuSearcher | None = None

    def expect(self, saving: float, *, must_be_given: bool) -> None:
        """It would save this many seconds. On a cluster, a GPU is used only if it was assigned."""
        self._saving, self._must_be_given = saving, must_be_given

    def is_ready(self) -> bool:
        """Whether to search on it. The first call starts it, if that is worth while."""
        if not (self._is_required or self._is_worth_starting()):
            return False
        with _STARTING:
            if self._searcher is None and (self._is_required or not _failures):
                try:
                    self._searcher = _start(self._vectors, self._options)
                except Exception as error:  # Drivers, compilers and torch raise all kinds.
                    self._fail(error)
        return self._searcher is not None

    def search(self, work: Sequence[tuple[Tile, Allowance]], matches: Matches) -> Effort | None:
        """None if the GPU failed, and the CPU must search these tiles."""
        assert self._searcher
        try:
            return self._searcher.search(work, matches)
        except Exception as error:
            self._fail(error)
            return None

    def _is_worth_starting(self) -> bool:
        if self._options.device != "auto" or not self._options.is_plain_l2 or _failures:
            return False
        if self._must_be_given and not os.environ.get("CUDA_VISIBLE_DEVICES"):
            return False
        start = _WARM_SECONDS if f"{__package__}.gpu" in sys.modules else _COLD_SECONDS
        return self._saving > start and _has_good_card()

    def _fail(self, error: Exception) -> None:
        if self._is_required:
            raise InputError(f"--device cuda failed: {error}; use --device cpu") from error
        if not _failures:
            logger.warning(f"Searching on the CPU, because the GPU failed: {error}")
        _failures.append(str(error))


def _start(vectors: np.ndarray, options: SearchOptions) -> "GpuSearcher":
    if not (find_spec("torch") and find_spec("triton")):
        raise PatchsparkError("it needs torch and Triton: install patchspark's `gpu` extra")
    from patchspark.core.search.methods.gpu import GpuSearcher

    return GpuSearcher(vectors, options)


@cache
def _has_good_card() -> bool:
    """Whether NVIDIA's driver offers a GPU so new that Triton uses its tensor cores."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    card, major = ctypes.c_int(), ctypes.c_int()
    failed = (
        driver.cuInit(0)
        or driver.cuDeviceGet(ctypes.byref(card), 0)
        or driver.cuDeviceGetAttribute(ctypes.byref(major), _CAPABILITY_MAJOR, card)
    )
    return not failed and major.value >= 8
