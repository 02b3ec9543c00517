"""What must be unchanged before earlier matches may stand in for searching."""

import hashlib
import inspect
import json
import sys
import uuid
from pathlib import Path
from typing import Any

import numpy as np

from patchspark.core.search.features import Feature
from patchspark.core.search.queries import QueryImage
from patchspark.options.search import SearchOptions

VERSION, FEATURE_CODE = "patchspark", "feature_code"
_SAME_MATCHES_SINCE = "0.1.0"
"""A release that changes any match puts its version here, so that no earlier work is reused."""


def settings_identity(options: SearchOptions) -> dict[str, Any]:
    """Each setting that can change a match, as it reads back from JSON."""
    settings = options.record() | {
        VERSION: _SAME_MATCHES_SINCE,
        FEATURE_CODE: _feature_code(options),
    }
    del settings["image_timeout"]
    settings["device"] = "cpu"  # Every device gives the matches of the CPU.
    return dict(json.loads(json.dumps(settings, default=int)))


def query_identity(image: QueryImage, options: SearchOptions) -> str:
    """Covers the image's bytes and its chosen patches, and not its name.

    It also covers what a user's feature makes of the image, which reveals most changes to the
    weights and other modules that the feature relies on.
    """
    given, feature = image.input, Feature.of(options)
    image_id = given.image_id()
    arrays = [image.rows, image.cols]
    if feature.function or image_id is None:
        arrays.append(feature.prepare(given.pixels(), given.label))
    digest = hashlib.sha256(f"{image_id} {image.height} {image.width}".encode())
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def _feature_code(options: SearchOptions) -> str | None:
    """A hash of the module that names a user's feature, and of the one that defines it."""
    function = Feature.of(options).function
    if function is None:
        return None
    digest, modules = hashlib.sha256(), [inspect.getmodule(function)]
    if isinstance(options.feature, str):
        modules.insert(0, sys.modules[options.feature.partition(":")[0]])
    else:
        digest.update(_state(function))
    for module in modules:
        if file := getattr(module, "__file__", None):
            # The loader can also read from a zip that came with --py-files.
            read = getattr(getattr(module, "__loader__", None), "get_data", None)
            digest.update(read(file) if read else Path(file).read_bytes())
        elif code := getattr(function, "__code__", None):  # As in a notebook.
            digest.update(code.co_code + repr((code.co_consts, code.co_names)).encode())
    return digest.hexdigest()


def _state(function: object) -> bytes:
    """A callable with the values that it holds. One that cannot be described equals no other."""
    import cloudpickle

    try:
        return bytes(cloudpickle.dumps(function))
    except Exception:  # Pickling runs the user's code.
        return uuid.uuid4().bytes
