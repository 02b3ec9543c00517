"""Compiles kernels with numba, once for each machine.

A kernel may call only what is in its own package or in this one, whose sources name its cache.
"""

import hashlib
import logging
import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache

logger = logging.getLogger(__name__)

Function = TypeVar("Function", bound=Callable[..., Any])

# Without numba's runtime there is no reference counting, which would cost more than a short loop.
_SETTINGS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """A function that Python calls. It releases the GIL, and its machine code is cached."""
    return cast(Function, _cached(numba.njit(nogil=True, **_SETTINGS)(function), _QuickCache))


def allocating_kernel(function: Function) -> Function:
    """A kernel that may make arrays, and may fuse a multiply with an add. Sums keep their order."""
    compiled = numba.njit(nogil=True, fastmath={"contract"})(function)
    return cast(Function, _cached(compiled, _Cache))


def inline(function: Function) -> Function:
    """A step of a kernel, compiled into its callers."""
    settings: dict[str, Any] = _SETTINGS | {"forceinline": True, "no_cpython_wrapper": True}
    return cast(Function, numba.njit(**settings)(function))


@cache
def _announce_compiling() -> None:
    logger.info("Compiling for this machine, which later runs are spared.")


class _Cache(FunctionCache):
    def load_overload(self, sig: Any, target_context: Any) -> Any:
        return self._load(sig, target_context) or _announce_compiling()

    def _load(self, sig: Any, target_context: Any) -> Any:
        return super().load_overload(sig, target_context)


class _QuickCache(_Cache):
    """Loads machine code without first preparing the compiler, which takes a fifth of a second.

    That is enough for a function that does not use numba's runtime. Numba has no setting for it,
    so this uses a private method. Were that to go, kernels would only be compiled afresh.
    """

    def _load(self, sig: Any, target_context: Any) -> Any:
        with suppress(OSError, AttributeError):
            return self._load_overload(sig, target_context)


def _cached(compiled: Any, kind: type[FunctionCache]) -> Any:
    if folder := _cache_folder(compiled.__module__.rpartition(".")[0]):
        config: Any = numba.config
        usual, config.CACHE_DIR = config.CACHE_DIR, folder
        with suppress(RuntimeError, OSError):  # Numba cannot cache every zipped package.
            compiled._cache = kind(compiled.py_func)
        config.CACHE_DIR = usual
    return compiled


@cache
def _cache_folder(package: str) -> str | None:
    """A private, writable folder, named after the source of a package's kernels.

    Executors often have a read-only package and no home. The name is needed because numba does
    not notice a change to an inlined function in another file.
    """
    sources = sorted([*files(package).iterdir(), *files(__name__).iterdir()], key=lambda f: f.name)
    digest = hashlib.sha256(b"".join(f.read_bytes() for f in sources if f.name.endswith(".py")))
    usual = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    for base in (os.environ.get("NUMBA_CACHE_DIR"), usual, tempfile.gettempdir()):
        if not base or not os.path.isabs(base):
            continue
        root = Path(base, f"patchspark-{os.getuid()}")
        with suppress(OSError):
            root.mkdir(mode=0o700, parents=True, exist_ok=True)
            # The cache is executable, so nobody else may be able to write to it.
            owner = root.lstat()
            private = owner.st_uid == os.getuid() and not owner.st_mode & 0o022
            if private and os.access(root, os.W_OK):
                return str(root / digest.hexdigest()[:16])
    return None
