"""Lets an executor find the kernels that an earlier application compiled on its machine."""

from pathlib import Path

from numba.core.caching import UserProvidedCacheLocator

_PACKAGE = Path(__file__).resolve().parents[1]


class PortableLocator(UserProvidedCacheLocator):
    """Numba files machine code under its source's path, which Spark changes for each application.

    Leaving the path out is safe: numba still compares the source's hash and the processor.
    """

    @classmethod
    def get_suitable_cache_subpath(cls, py_file: str) -> str:
        if Path(py_file).resolve().is_relative_to(_PACKAGE):
            return "shipped"
        return str(super().get_suitable_cache_subpath(py_file))
