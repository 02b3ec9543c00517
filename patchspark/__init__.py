"""Search every patch of every photo in a collection, and build on what is found.

The public names are listed in `__init__.pyi`. Each is imported on first use, so
`import patchspark` loads neither NumPy nor Spark.
"""

import pkgutil
import re
from typing import Any

__version__ = "0.1.0"

# Read as package data, because Spark's --py-files imports the package from a zip file.
_STUB = (pkgutil.get_data(__name__, "__init__.pyi") or b"").decode()
_MODULES = {name: module for module, name in re.findall(r"from (\S+) import (\w+)", _STUB)}

__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return pkgutil.resolve_name(f"{__name__}{_MODULES[name]}:{name}")


def __dir__() -> list[str]:
    return __all__
