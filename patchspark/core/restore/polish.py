"""The last step of upscaling: a small convolutional network that corrects the prior's draft.

A prior knows one kind of reduction, and sees three pixels of luma at a time. The network sees
colour and a whole JPEG block, and is told how the picture was shrunk and compressed. It has no
biases and is given only differences, so an even area of a clean picture stays exactly as it is.
"""

from functools import partial

import numpy as np
from scipy.ndimage import uniform_filter

from patchspark.core.restore.compression import Compression
from patchspark.core.restore.networks import convolution, layer
from patchspark.core.restore.planes import Floats
from patchspark.core.restore.quantisation import BLOCK

GAIN = 12
"""Brings the network's inputs and outputs to about unit size."""
FINE, COARSE = 32, 64
"""Its channels at the small picture's size, and at half of that."""
WIDTHS = (FINE, COARSE, COARSE, COARSE, FINE)
"""Of its residual blocks."""


def polished(
    small: Floats, detail: Floats, compression: Compression | None, odds: Floats
) -> Floats:
    """Correct the `detail` that a draft adds to the bicubic enlargement of `small`.

    Both are luma and two chromas. `odds` are the probabilities of each kind of reduction.
    """
    factor, (height, width, _) = len(detail) // len(small), small.shape
    told = np.concatenate([odds, settings(compression, factor)])
    controls = 1 + layer("polish", "controls", layer("polish", "told", told).clip(0))
    scales, share = np.split(controls, np.cumsum(WIDTHS)), layer("polish", "share", told)
    apply = partial(convolution, "polish")

    def block(number: int, values: Floats) -> Floats:
        hidden = apply(f"first.{number}", values)
        hidden *= scales[number]
        return values + apply(f"second.{number}", np.maximum(hidden, 0, out=hidden))

    given = np.dstack([context(small, compression), GAIN * _folded(detail, factor)])
    given = np.pad(given, ((0, height % 2), (0, width % 2), (0, 0)))
    fine = block(0, apply(f"entry.{factor}", given))
    coarse = apply("down", _folded(fine, 2))
    for number in range(1, len(WIDTHS) - 1):
        coarse = block(number, coarse)
    fine = block(len(WIDTHS) - 1, fine + _unfolded(apply("up", coarse), 2))
    return share * detail + _unfolded(apply(f"exit.{factor}", fine)[:height, :width], factor) / GAIN


def context(small: Floats, compression: Compression | None) -> Floats:
    """Three planes of local contrast, then three each for the quantisation of luma and chroma.

    Those hold the step, and a wave of its height for each axis that peaks between blocks.
    """
    planes = np.zeros((*small.shape[:2], 9), np.float32)
    planes[..., :3] = GAIN * (small - uniform_filter(small, (5, 5, 1)))
    if compression:
        cells = ((1, 1), (0, 0)), (compression.sampling, compression.phase)
        quantisers = (compression.luma, *compression.chroma[:1])
        for first, quantiser, (cell, phase) in zip((3, 6), quantisers, cells, strict=False):
            planes[..., first] = step = GAIN * quantiser.step / 2
            for axis in (0, 1):
                places = (np.arange(small.shape[axis]) + phase[axis] + 0.5) / cell[axis]
                wave = np.cos(2 * np.pi * (places + quantiser.offset[axis]) / BLOCK)
                planes[..., first + 1 + axis] = step * np.expand_dims(wave, 1 - axis)
    return planes


def settings(compression: Compression | None, factor: int) -> Floats:
    """What holds for the whole picture, whichever way it is turned."""
    known = [0.0] * 4
    if compression:
        coarseness, cell = np.log1p(255 * compression.luma.step) / 2, sum(compression.sampling)
        known = [1, coarseness, bool(compression.chroma), cell / 2 - 1]
    return np.array([*known, factor == 3, factor == 4], np.float32)


def _folded(image: Floats, side: int) -> Floats:
    """Make each square of pixels the channels of one."""
    height, width = (length // side for length in image.shape[:2])
    return image.reshape(height, side, width, -1).swapaxes(1, 2).reshape(height, width, -1)


def _unfolded(image: Floats, side: int) -> Floats:
    height, width, _ = image.shape
    rows = image.reshape(height, width, side, -1).swapaxes(1, 2)
    return rows.reshape(height * side, width * side, -1)
