"""The small built-in networks, which were trained with torch and run without it."""

from functools import cache, partial
from importlib.resources import files

import numpy as np
from scipy.special import softmax

from patchspark.core.restore.matrices import widened
from patchspark.core.restore.planes import Floats
from patchspark.jit import kernel
from patchspark.jit.simd import WIDE, add_product, load, splat, store

_PIXELS, _OUTPUTS = 6, max(WIDE // 2, 16)  # whose sums fill twelve vector registers


def layer(network: str, name: str, values: Floats) -> Floats:
    """Apply one linear layer to the last axis."""
    weights = _weights(network)
    return values @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]


def attend(network: str, rows: Floats) -> Floats:
    """Answer for a set of rows. Each is encoded alone, and heads of attention choose among them."""
    apply = partial(layer, network)
    encoded = apply("second", apply("first", rows).clip(0)).clip(0)
    attention = softmax(apply("attend", encoded), axis=0)
    pooled = attention.T @ np.hstack([apply("value", encoded), rows])
    return apply("answer", apply("gather", pooled.ravel()).clip(0))


def convolution(network: str, name: str, image: Floats) -> Floats:
    """Apply a layer without bias to each 3x3 window, or pixel, of (height, width, channels)."""
    weights, (height, width, channels) = _weights(network)[f"{name}.weight"].T, image.shape
    if len(weights) == channels:
        return image @ weights
    padded = np.pad(np.asarray(image, np.float32), ((1, 1), (1, 1 + -width % _PIXELS), (0, 0)))
    matrix = widened(weights, _OUTPUTS)
    result = np.empty((height, padded.shape[1] - 2, matrix.shape[1]), np.float32)
    _convolve(padded.reshape(height + 2, -1), channels, matrix, result)
    return result[:, :width, : weights.shape[1]]


@kernel
def _convolve(lines: Floats, channels: int, matrix: Floats, result: Floats) -> None:
    height, width, outputs = result.shape
    for row in range(height):
        for column in range(0, width, _PIXELS):
            for first in range(0, outputs, _OUTPUTS):
                a = b = c = d = e = f = splat(np.float32(0), _OUTPUTS)
                for y in range(3):
                    line = lines[row + y, column * channels :]
                    for x in range(3 * channels):
                        lanes = load(matrix, (3 * channels * y + x) * outputs + first, _OUTPUTS)
                        a = add_product(a, lanes, line[np.uintp(x)])
                        b = add_product(b, lanes, line[np.uintp(x + channels)])
                        c = add_product(c, lanes, line[np.uintp(x + 2 * channels)])
                        d = add_product(d, lanes, line[np.uintp(x + 3 * channels)])
                        e = add_product(e, lanes, line[np.uintp(x + 4 * channels)])
                        f = add_product(f, lanes, line[np.uintp(x + 5 * channels)])
                for across, sums in enumerate((a, b, c, d, e, f)):
                    store(result, (row * width + column + across) * outputs + first, sums)


@cache
def _weights(network: str) -> dict[str, Floats]:
    path = files(__package__) / "builtin" / f"{network}.npz"
    with path.open("rb") as file, np.load(file) as arrays:
        return {name: values.astype(np.float32) for name, values in arrays.items()}
