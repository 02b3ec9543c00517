"""From a network's estimate to a ratio with a 90% interval."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from patchspark.core.aspect.views import BALANCED_LOG_RATIO

COVERAGE = 0.9

CAMERA_SHAPES = {
    4 / 3: 0.31,
    3 / 2: 0.2,
    3 / 4: 0.09,
    2 / 3: 0.07,
    1: 0.04,
    16 / 9: 0.04,
    9 / 16: 0.01,
}
"""The share of photos expected in each shape. The rest are crops, of any shape."""

_SHAPE_WIDTH = 0.003
"""Whole pixels put a photo this far off its nominal log ratio."""
_CROP_MEAN, _CROP_DEVIATION = 0.12, 0.35
"""Of the log ratio of cropped photos."""
_LOG_RATIOS = np.linspace(-2.5, 2.5, 5001)

_LEAST_GAIN = 0.5
_LEAST_ENERGY = 5
"""The sum of squares of about 30 balanced log ratios."""

_DEGREES = 5
"""Errors have heavy tails, and are modelled as Student's t with this many degrees of freedom."""
_T_QUANTILE = 2.015
"""That distribution holds 90% within this many of its scales."""


class Prediction(NamedTuple):
    ratio: float
    low: float
    high: float


@dataclass(frozen=True)
class Calibration:
    """Turns a network's own spread into an interval that held on photos it did not train on."""

    factor: float | None
    """None if there were too few such photos."""
    views: int
    gain: float = 1.0
    """The slope of the estimates against the truth: a network in doubt leans toward square."""

    @classmethod
    def fit(cls, scores: Sequence[float]) -> "Calibration":
        """Split conformal prediction, from each view's absolute log error over its spread."""
        needed = math.ceil(COVERAGE * (len(scores) + 1))
        return cls(sorted(scores)[needed - 1] if needed <= len(scores) else None, len(scores))

    def half_width(self, spread: float) -> float:
        """Of the interval on the log ratio. With no evidence, as wide as a blind guess needs."""
        if self.factor is None:
            return COVERAGE * BALANCED_LOG_RATIO
        return max(self.factor * spread, _SHAPE_WIDTH)


def fit_gain(truths: Sequence[float], estimates: Sequence[float]) -> float:
    """Least squares through the origin, on log ratios; 1 if they are too few or too alike."""
    energy = float(np.dot(truths, truths))
    if energy < _LEAST_ENERGY:
        return 1.0
    return float(np.clip(np.dot(truths, estimates) / energy, _LEAST_GAIN, 1))


def predict(log_ratio: float, half_width: float, ratios: str, gain: float = 1) -> Prediction:
    """With `any`, the estimate itself. With `camera`, the posterior's median and quantiles."""
    if ratios == "any":
        return Prediction(*np.exp(log_ratio + half_width * np.array([0, -1, 1])).tolist())
    scaled = (gain * _LOG_RATIOS - log_ratio) * _T_QUANTILE / half_width
    likelihood = (1 + scaled**2 / _DEGREES) ** (-(_DEGREES + 1) / 2)
    cumulative = np.cumsum(likelihood * _camera_prior())
    shares = np.array([0.5, (1 - COVERAGE) / 2, (1 + COVERAGE) / 2])
    median, low, high = _LOG_RATIOS[np.searchsorted(cumulative, shares * cumulative[-1])]
    return Prediction(_snapped(median), _snapped(low, -1), _snapped(high, 1))


def _snapped(log_ratio: float, outward: int = 0) -> float:
    """A value on a camera shape becomes that shape; an interval's end takes in the whole of it."""
    reach = 3 * _SHAPE_WIDTH
    for shape in CAMERA_SHAPES:
        if abs(log_ratio - math.log(shape)) <= reach:
            return shape * math.exp(outward * reach)
    return math.exp(log_ratio)


@cache
def _camera_prior() -> np.ndarray:
    def bell(mean: float, deviation: float) -> np.ndarray:
        return np.exp(-0.5 * ((_LOG_RATIOS - mean) / deviation) ** 2) / deviation

    crops = (1 - sum(CAMERA_SHAPES.values())) * bell(_CROP_MEAN, _CROP_DEVIATION)
    shapes = (share * bell(math.log(shape), _SHAPE_WIDTH) for shape, share in CAMERA_SHAPES.items())
    return sum(shapes, crops)
