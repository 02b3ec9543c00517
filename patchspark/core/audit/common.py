"""Tells common content, such as a stamp, a caption or a chart's axes, from a copied picture.

Common content is drawn: it has flat tones and hard edges, and what lies between its strokes is
blank or differs. In a copy the faint detail agrees too, and often a seam runs around it in one
image only. A small network weighs such measures of one pair. It never counts how often a thing
occurs, so it works in a corpus of two images, and a much-copied photo is still a copy.
"""

import io
from functools import cache
from importlib.resources import files

import numpy as np
from scipy.ndimage import maximum_filter

from patchspark.core.audit.growth import Patch, widened
from patchspark.core.keypoints.agreement import Comparison
from patchspark.core.keypoints.evidence import evidence

WEIGHTS_FILE = "common_weights.npz"
"""`benchmarks/audit_common.py` fits them, and says on what."""
SIDE = 256
"""A larger box is reduced to about this many samples a side."""

_BANDS = 8
"""Of slope, each twice as steep as the one before."""
_RIM = 4


def is_common(patch: Patch, comparison: Comparison) -> bool:
    return bool(odds(measures(patch, comparison), _weights()) > 0)


def odds(measured: np.ndarray, weights: dict[str, np.ndarray]) -> np.ndarray:
    """The logarithm of the odds that a region is common content."""
    hidden = np.tanh(measured @ weights["inner"] + weights["inner_bias"])
    return hidden @ weights["outer"] + weights["outer_bias"]


def measures(patch: Patch, comparison: Comparison) -> np.ndarray:
    """What the network sees of a patch and its samples."""
    inside = comparison.inside
    first, second = (slopes_of(image) for image in (comparison.first, comparison.second))
    sizes = np.abs(first), np.abs(second)
    steepness = np.minimum(*sizes)[inside]
    likeness = (2 * (first * second.conj()).real / (sizes[0] ** 2 + sizes[1] ** 2 + 0.5))[inside]
    bands = np.log2(np.maximum(*sizes)[inside] * 2.7 + 1e-3).clip(0, _BANDS - 1).astype(int)
    counts = np.bincount(bands, minlength=_BANDS)
    nearby = maximum_filter(np.minimum(*sizes), 7)[inside]
    steepest = np.percentile(steepness, 98) + 1
    calm, edged = nearby < steepest / 4, nearby > steepest / 2
    levels = (comparison.first + comparison.second)[inside] / 2
    tones = np.histogram(levels[edged], 24, (levels.min() - 1, levels.max() + 1))[0]
    tones = np.sort(tones)[::-1] / max(tones.sum(), 1)
    missed = np.abs(comparison.first - comparison.second)[inside]
    return np.array(
        [
            *np.sqrt(counts / len(bands)),
            *np.bincount(bands, likeness, _BANDS) / (counts + 10),
            calm.mean(),
            likeness[calm].sum() / (calm.sum() + 10),
            np.log(steepness[calm].sum() / (calm.sum() + 10) + 0.1),
            np.log(steepest),
            *tones.cumsum()[[0, 1, 3, 7]],
            (steepness < nearby / 12)[edged].sum() / (edged.sum() + 1),
            np.log(missed.mean() + 0.5),
            np.sqrt((missed > 20).mean()),
            comparison.agree.mean(),
            np.sqrt(comparison.disagree.mean()),
            np.log(max(evidence(comparison.first, comparison.second), 1) / len(bands)),
            np.log(min(inside.shape)),
            np.log(max(inside.shape)),
            *seams(patch),
        ]
    )


def seams(patch: Patch) -> tuple[float, float, float, float, float]:
    """Shares of a box's rim: with a seam in one picture, in the other, in both, and in neither.

    The first two come largest first. The last is the share beyond which the two still agree.
    What is left of the rim runs along the edge of a picture.
    """
    overlay, box = patch
    samples = overlay.sample(widened(box, _RIM * overlay.step_in(box, SIDE)), SIDE)
    if not samples:
        return 0, 0, 0, 0, 0
    pair = np.stack([samples.first, samples.second])
    before = np.rint((box[0] - samples.box[0]) / samples.steps).astype(int)
    after = np.rint((samples.box[1] - box[1]) / samples.steps).astype(int)
    turned, shares = pair.swapaxes(1, 2), np.zeros(5)
    sides = pair, turned, pair[:, ::-1], turned[:, ::-1]
    for side, rim in zip(sides, (*before, *after), strict=True):
        if 3 <= rim < side.shape[1] - 3:
            own, other = np.abs(side[:, rim - 2] - side[:, rim + 1])
            both, beyond = np.minimum(own, other), np.abs(side[0, rim - 3] - side[1, rim - 3])
            tests = own > 2 * other + 8, other > 2 * own + 8, both > 12, own + other < 6, beyond < 5
            shares += np.mean(tests, axis=1) / 4
    return max(shares[:2]), min(shares[:2]), shares[2], shares[3], shares[4]


def slopes_of(image: np.ndarray) -> np.ndarray:
    """As complex numbers, down and across. They are 0 where the image is NaN."""
    down, across = np.gradient(image)
    return np.nan_to_num(down + 1j * across, copy=False)


@cache
def _weights() -> dict[str, np.ndarray]:
    return dict(np.load(io.BytesIO((files(__package__) / WEIGHTS_FILE).read_bytes())))
