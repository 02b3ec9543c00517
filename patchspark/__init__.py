"""Search every patch of every photo in a collection, and build on what is found.

The public names are listed in `__init__.pyi`. Each is imported on first use, so
`import patchspark` loads neither NumPy nor Spark.
"""

import lazy_loader

__version__ = "0.1.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
