"""Weighs "this photo is sound" against the squashes that could have given it its present shape.

The network never sees that shape. Here it is evidence: a 4:3 frame may well have been 16:9, a
square may have been anything, and a 3:2 photo is nearly always as the camera made it.
"""

import math
from collections.abc import Iterable, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from patchspark.core.aspect.posterior import (
    CAMERA_SHAPES,
    LOG_RATIOS,
    RatioPrediction,
    Reading,
    camera_prior,
    predict,
    quantiles,
    snapped,
)
from patchspark.options.aspect import listed_ratios

WIDEST_RATIO = 2.5
"""The models have seen no shape wider than this, or taller than its inverse."""


class _Odds(NamedTuple):
    """Odds that depend on whether the present shape is one of those that are expected."""

    usual: float
    other: float

    def given(self, ratio: float, expected: Iterable[float]) -> float:
        return self.usual if any(_is_same(ratio, shape) for shape in expected) else self.other


_ODDS = {
    4 / 3: {16 / 9: 0.1},
    16 / 9: {4 / 3: 0.2},
    1: {4 / 3: 0.1, 3 / 2: 0.06, 16 / 9: 0.05, 3 / 4: 0.04, 2 / 3: 0.03, 9 / 16: 0.02},
    3 / 4: {9 / 16: 0.05},
    9 / 16: {3 / 4: 0.05},
}
"""By present shape: the odds of each true one against "sound", before looking at the picture."""
_VIDEO_SIZES = {*product((352, 480, 544, 704, 720), (480, 576)), (960, 1080), (1280, 1080)}
"""Frames of these sizes are stored with pixels that are not square."""
_VIDEO_SHAPES = (4 / 3, 16 / 9)
_VIDEO_ODDS = _Odds(usual=0.2, other=1)
_LENS_ODDS = {4 / 3: 0.01, 2: 0.01}
"""By how many times an anamorphic lens narrows a landscape frame."""
_SWAP_ODDS = 0.05
_WRONG_DENSITY_ODDS = 0.2
_RESIZE_ODDS = _Odds(usual=0.02, other=0.1)
"""Of a resize from any shape at all."""
_LISTED_ODDS = _Odds(usual=0.3, other=5)
"""Of each shape that the user lists."""
_ANY_ODDS = 0.3

_SAME_SHAPE = 0.03
"""Log ratios this close look alike, so that a change is not worth a resampling."""
_OUTLIER_HALF_WIDTHS = 2.5
_NORMAL_QUANTILE = 1.645
_LEAST_SHARED_ERROR = 0.1
"""The share of their errors' variance that frames of one source are taken to have in common."""


class Frame(NamedTuple):
    """An upright picture's size, and the width over the height of one of its pixels."""

    width: int
    height: int
    pixel_ratio: float = 1.0

    @property
    def ratio(self) -> float:
        """As it shows."""
        return self.width * self.pixel_ratio / self.height


class Decision(NamedTuple):
    squashed: float
    """The probability that the present shape is wrong. Above a half, it is changed."""
    prediction: RatioPrediction
    reading: Reading
    """What it rests on."""

    @property
    def changes(self) -> bool:
        return self.squashed > 0.5


def is_in_range(ratio: float) -> bool:
    return 1 / WIDEST_RATIO <= ratio <= WIDEST_RATIO


def decide(reading: Reading, frame: Frame, ratios: str) -> Decision:
    present = math.log(frame.ratio)
    shapes, odds = _squashes(frame, ratios)
    order = np.argsort(shapes, kind="stable")
    order = order[np.abs(shapes[order] - present) > _SAME_SHAPE]
    shapes, weights = shapes[order], odds[order] * reading.likelihood(shapes[order])
    sound = reading.likelihood(np.array([present]))[0]
    squashed = float(weights.sum() / (weights.sum() + sound))
    blind = predict(reading, ratios)
    if ratios == "any":
        return Decision(squashed, blind, reading)
    ratio = frame.ratio
    if squashed > 0.5:
        best = quantiles(shapes, weights).ratio
        ratio = snapped(best) if ratios == "camera" else math.exp(best)
    ends = min(blind.low, ratio), max(blind.high, ratio)
    return Decision(squashed, RatioPrediction(ratio, *ends), reading)


def pooled(readings: Sequence[Reading]) -> Reading:
    """One reading for frames of one source.

    Frames that agree more closely than their intervals explain show much the same scene, and so
    make the same error. Ten copies of a frame are therefore no surer than one.
    """
    log_ratios, half_widths, gains = np.array(readings).T
    # A title card or a blank frame may be far off, and is passed over.
    middle = np.quantile(log_ratios, 0.5, method="nearest")
    agrees = np.abs(log_ratios - middle) <= _OUTLIER_HALF_WIDTHS * half_widths
    log_ratios, half_widths = log_ratios[agrees], half_widths[agrees]
    weights = half_widths**-2.0
    mean, typical = np.average(log_ratios, weights=weights), weights.mean() ** -0.5
    scatter = np.average((log_ratios - mean) ** 2, weights=weights) * _NORMAL_QUANTILE**2
    own = min(scatter / typical**2, 1 - _LEAST_SHARED_ERROR)
    half_width = typical * math.sqrt(1 - own + own / len(log_ratios))
    return Reading(float(mean), float(half_width), float(gains[0]))


def _squashes(frame: Frame, ratios: str) -> tuple[np.ndarray, np.ndarray]:
    """The log ratios that the picture may have had, and the odds of each against "sound"."""
    if listed := listed_ratios(ratios):
        return np.log(listed), np.full(len(listed), _LISTED_ODDS.given(frame.ratio, listed))
    in_range = np.abs(LOG_RATIOS) <= math.log(WIDEST_RATIO)
    if ratios == "any":
        return LOG_RATIOS, in_range * _ANY_ODDS / in_range.sum()
    named = [(1 / frame.ratio, _SWAP_ODDS), (frame.width / frame.height, _WRONG_DENSITY_ODDS)]
    for shape, origins in _ODDS.items():
        if _is_same(frame.ratio, shape):
            named += origins.items()
    if frame[:2] in _VIDEO_SIZES:
        named += [(shape, _VIDEO_ODDS.given(frame.ratio, CAMERA_SHAPES)) for shape in _VIDEO_SHAPES]
    if frame.ratio > 1:
        named += [(frame.ratio * factor, odds) for factor, odds in _LENS_ODDS.items()]
    shapes, odds = np.array([pair for pair in named if is_in_range(pair[0])]).reshape(-1, 2).T
    resizes = in_range * camera_prior() * _RESIZE_ODDS.given(frame.ratio, CAMERA_SHAPES)
    return np.append(np.log(shapes), LOG_RATIOS), np.append(odds, resizes)


def _is_same(ratio: float, other: float) -> bool:
    return abs(math.log(ratio / other)) <= _SAME_SHAPE
