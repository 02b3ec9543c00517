"""The small built-in networks, which were trained with torch and run without it."""

from functools import cache
from importlib.resources import files

import numpy as np

from patchspark.core.restore.planes import Floats


def layer(network: str, name: str, values: Floats) -> Floats:
    """Apply one linear layer to the last axis."""
    weights = _weights(network)
    return values @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]


@cache
def _weights(network: str) -> dict[str, Floats]:
    path = files(__package__) / "builtin" / f"{network}.npz"
    with path.open("rb") as file, np.load(file) as arrays:
        return dict(arrays)
