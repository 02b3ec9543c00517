"""From a network's estimate to a ratio with a 90% interval."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from patchspark.core.aspect.views import BALANCED_LOG_RATIO
from patchspark.options.aspect import listed_ratios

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
SHAPE_REACH = 3 * _SHAPE_WIDTH
_CROP_MEAN, _CROP_DEVIATION = 0.12, 0.35
"""Of the log ratio of cropped photos."""
LOG_RATIOS = np.linspace(-2.5, 2.5, 5001)

_LEAST_GAIN = 0.5
_LEAST_ENERGY = 5
"""The sum of squares of about 30 balanced log ratios."""
_LEAST_PHOTOS = 100
_SHARES = [percent / 100 for percent in range(70, 100)]

_DEGREES = 5
"""Errors have heavy tails, and are modelled as Student's t with this many degrees of freedom."""
_T_QUANTILE = 2.015
"""That distribution holds 90% within this many of its scales."""


class RatioPrediction(NamedTuple):
    ratio: float
    low: float
    high: float


class Reading(NamedTuple):
    """A network's calibrated answer, before any prior."""

    log_ratio: float
    half_width: float
    """Of the 90% interval."""
    gain: float = 1.0

    def likelihood(self, log_ratios: np.ndarray) -> np.ndarray:
        """Of this answer, were each of `log_ratios` the truth. The best fit gets 1."""
        scaled = (self.gain * log_ratios - self.log_ratio) * _T_QUANTILE / self.half_width
        return (1 + scaled**2 / _DEGREES) ** (-(_DEGREES + 1) / 2)


@dataclass(frozen=True)
class Calibration:
    """Turns a network's own spread into an interval that held on photos it did not train on."""

    factor: float | None
    """None if there were too few such photos."""
    views: int
    gain: float = 1.0
    """The slope of the estimates against the truth: a network in doubt leans toward square."""
    camera_share: float = COVERAGE
    """See `fit_camera_share`."""

    @classmethod
    def fit(cls, scores: Sequence[float]) -> "Calibration":
        """Split conformal prediction, from each view's absolute log error over its spread."""
        needed = _conformal_rank(len(scores))
        return cls(sorted(scores)[needed - 1] if needed <= len(scores) else None, len(scores))

    def half_width(self, spread: float) -> float:
        """Of the interval on the log ratio. With no evidence, as wide as a blind guess needs."""
        if self.factor is None:
            return COVERAGE * BALANCED_LOG_RATIO
        return max(self.factor * spread, _SHAPE_WIDTH)

    def reading(self, log_ratio: float, spread: float) -> Reading:
        return Reading(log_ratio, self.half_width(spread), self.gain)


def fit_gain(truths: Sequence[float], estimates: Sequence[float]) -> float:
    """Least squares through the origin, on log ratios; 1 if they are too few or too alike."""
    energy = float(np.dot(truths, truths))
    if energy < _LEAST_ENERGY:
        return 1.0
    return float(np.clip(np.dot(truths, estimates) / energy, _LEAST_GAIN, 1))


def fit_camera_share(truths: Sequence[float], readings: Sequence[Reading]) -> float:
    """The least share of the `camera` posterior whose intervals hold for 90% of these photos.

    An interval takes in a camera shape whole or not at all, so 90% of it holds too often.
    """
    if len(truths) < _LEAST_PHOTOS:
        return COVERAGE
    needed = _conformal_rank(len(truths))

    def holds(share: float) -> bool:
        intervals = (predict(reading, "camera", share) for reading in readings)
        pairs = zip(truths, intervals, strict=True)
        return sum(low <= math.exp(truth) <= high for truth, (_, low, high) in pairs) >= needed

    return _SHARES[min(bisect_left(_SHARES, True, key=holds), len(_SHARES) - 1)]


def predict(reading: Reading, ratios: str, camera_share: float = COVERAGE) -> RatioPrediction:
    """With `any`, the estimate itself. Otherwise the posterior's median and quantiles."""
    if ratios == "any":
        ends = reading.log_ratio + reading.half_width * np.array([0, -1, 1])
        return RatioPrediction(*np.exp(ends).tolist())
    if listed := listed_ratios(ratios):
        ratio, low, high = quantiles(np.array(listed), reading.likelihood(np.log(listed)))
        return RatioPrediction(ratio, low * math.exp(-SHAPE_REACH), high * math.exp(SHAPE_REACH))
    weights = reading.likelihood(LOG_RATIOS) * camera_prior()
    median, low, high = quantiles(LOG_RATIOS, weights, camera_share)
    return RatioPrediction(snapped(median), snapped(low, -1), snapped(high, 1))


def quantiles(values: np.ndarray, weights: np.ndarray, share: float = COVERAGE) -> RatioPrediction:
    """The median of ascending `values`, and the ends of the middle `share` of their weight."""
    cumulative = np.cumsum(weights)
    wanted = np.array([0.5, (1 - share) / 2, (1 + share) / 2]) * cumulative[-1]
    return RatioPrediction(*values[np.searchsorted(cumulative, wanted)].tolist())


def snapped(log_ratio: float, outward: int = 0) -> float:
    """A value on a camera shape becomes that shape; an interval's end takes in the whole of it."""
    for shape in CAMERA_SHAPES:
        if abs(log_ratio - math.log(shape)) <= SHAPE_REACH:
            return shape * math.exp(outward * SHAPE_REACH)
    return math.exp(log_ratio)


@cache
def camera_prior() -> np.ndarray:
    """The share of photos at each of `LOG_RATIOS`."""

    def bell(mean: float, deviation: float) -> np.ndarray:
        return np.exp(-0.5 * ((LOG_RATIOS - mean) / deviation) ** 2) / deviation

    crops = (1 - sum(CAMERA_SHAPES.values())) * bell(_CROP_MEAN, _CROP_DEVIATION)
    shapes = (share * bell(math.log(shape), _SHAPE_WIDTH) for shape, share in CAMERA_SHAPES.items())
    density = sum(shapes, crops)
    shares: np.ndarray = density / density.sum()
    return shares


def _conformal_rank(count: int) -> int:
    return math.ceil(COVERAGE * (count + 1))
