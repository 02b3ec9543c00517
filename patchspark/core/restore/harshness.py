"""Small images that are harsher than the cascade expects: aliased, or sharpened.

The cascade undoes the blur of a bicubic reduction. An image that never had that blur is given it
first. A small network, which learnt on known reductions, tells such an image by its spectrum.
"""

import numpy as np
from scipy.ndimage import correlate1d

from patchspark.core.restore.networks import layer
from patchspark.core.restore.planes import Floats, luma
from patchspark.core.restore.quantisation import BLOCK, Quantiser, whole_blocks
from patchspark.imaging.decode import to_float

# The share of a pixel that goes to each neighbour. The first halves the highest frequency, as a
# bicubic reduction does. A JPEG with coarse steps is sharpened less, and needs less.
_BLURS, _STEPS = (0.125, 0.08), (5 / 255, 12 / 255)
_LEAST_ODDS = -0.7  # a logarithm. Sharpening a harsh image costs more than softening a fine one.
_MOST_PIXELS = 1_000_000
_GROUPS = np.array([0, 1, 1, 2, 2, 3, 3, 4])  # of the frequencies along one side
_PAIRS = np.minimum.outer(_GROUPS, _GROUPS) * BLOCK + np.maximum.outer(_GROUPS, _GROUPS)
_BANDS = (_PAIRS.reshape(-1, 1) == np.unique(_PAIRS)[1:]).astype(np.float32)
_BANDS /= _BANDS.sum(axis=0)
_FLOOR = (0.3 / 255) ** 2  # what rounding to 8 bits leaves in any band
_FAINT = (4 / 255) ** 2


def is_harsh(colour: np.ndarray, factor: int, quantiser: Quantiser | None) -> bool:
    """Whether a cascade would enlarge these (height, width, 1 or 3) samples worse than bicubic."""
    hidden = layer("harshness", "first", describe(colour, factor, quantiser)).clip(0)
    hidden = layer("harshness", "second", hidden).clip(0)
    return bool(layer("harshness", "answer", hidden)[0] > _LEAST_ODDS)


def softened(image: Floats, quantiser: Quantiser | None) -> Floats:
    share = np.interp(quantiser.step if quantiser else 0, _STEPS, _BLURS)
    weights = [share, 1 - 2 * share, share]
    return correlate1d(correlate1d(image, weights, axis=0), weights, axis=1)


def describe(colour: np.ndarray, factor: int, quantiser: Quantiser | None) -> Floats:
    """The shape of the spectrum of 8x8 blocks: in all, block by block, and at the sharpest."""
    down, across = quantiser.offset if quantiser else (0, 0)
    # On a JPEG's own grid, so that the edges of its blocks do not count as detail.
    step = BLOCK * -(-colour.shape[0] * colour.shape[1] // _MOST_PIXELS)
    tops = range(-down % BLOCK, max(len(colour) - BLOCK + 1, BLOCK), step)
    lines = np.concatenate([colour[top : top + BLOCK] for top in tops])
    power = np.square(whole_blocks(luma(to_float(lines)), (0, across))) @ _BANDS + _FLOOR
    energy = power.mean(axis=1, keepdims=True)
    weights = energy / (energy + _FAINT)
    fine = power[:, -4:].mean(axis=1, keepdims=True)
    spectra = [
        power.mean(axis=0),
        np.square(np.sqrt(power).mean(axis=0)),
        (power / energy * weights).sum(axis=0),
        np.exp((np.log(power) * fine).sum(axis=0) / fine.sum()),
    ]
    logs = np.log(spectra) / 2
    levels = logs.mean(axis=1, keepdims=True)
    coarseness = np.log1p(255 * quantiser.step) if quantiser else 0
    others = [levels[0, 0] + 4, levels[1, 0] + 4, coarseness, np.log(len(power)) / 4, factor - 3]
    return np.hstack([(logs - levels).ravel(), others], dtype=np.float32)
