"""Fits the law to measured SSIM, and checks it on the tier that it did not see."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from patchspark.core.study.model import Fit, Law

LEAST_TIERS = 3
"""Two decide the constants, and a third can disagree with them."""
_BEST_SSIM = 1 - 1e-6


@dataclass(frozen=True)
class Measurement:
    """One query rebuilt from one tier: a row of `measurements.csv`."""

    query_image: str
    patch_size: int
    images: int
    patches: int
    psnr: float
    ssim: float
    low_band_psnr: float
    low_band_ssim: float
    seed: int


@dataclass(frozen=True)
class Curve:
    """A score by tier: the mean over queries, and its spread over the seeds."""

    images: np.ndarray
    patches: np.ndarray
    """The geometric mean over the seeds, which draw images of different sizes."""
    means: np.ndarray
    deviations: np.ndarray

    @classmethod
    def of(cls, measurements: Sequence[Measurement], size: int, score: str = "ssim") -> "Curve":
        """A tier whose images are all smaller than the patch says nothing, and is left out."""
        tiers: dict[int, dict[int, list[Measurement]]] = {}
        for row in measurements:
            if row.patch_size == size and row.patches:
                tiers.setdefault(row.images, {}).setdefault(row.seed, []).append(row)
        points = []
        for images, seeds in sorted(tiers.items()):
            scores = [np.mean([getattr(row, score) for row in rows]) for rows in seeds.values()]
            patches = np.exp(np.mean([np.log(rows[0].patches) for rows in seeds.values()]))
            deviation = np.std(scores, ddof=1) if len(scores) > 1 else 0.0
            points.append((images, patches, np.mean(scores), deviation))
        return cls(*np.array(points).T)


def fit_law(patches: np.ndarray, qualities: np.ndarray) -> Law:
    """The least squares in quality, by Nelder-Mead as in the paper.

    It starts from the straight line through `1 / (1 - q)` against `ln n`, and searches over the
    line's two ends: they are of one scale, unlike a and b, and positive between the tiers.
    """
    logs = np.log(patches)
    first, span = logs.min(), np.ptp(logs)
    along = (logs - first) / span
    gaps = 1 - np.minimum(qualities, _BEST_SSIM)

    def squared_error(log_ends: np.ndarray) -> float:
        return float(np.square(1 / np.interp(along, (0, 1), np.exp(log_ends)) - gaps).sum())

    line = np.polyval(np.polyfit(along, 1 / gaps, 1), (0, 1))
    start = np.log(np.maximum(line, 1 / gaps.max() / 2))
    tolerances = {"xatol": 1e-9, "fatol": 1e-18, "maxiter": 2000}
    low, high = np.exp(minimize(squared_error, start, method="Nelder-Mead", options=tolerances).x)
    # Equal scores must give no slope, rather than one of rounding errors.
    slope = 0.0 if np.isclose(low, high, rtol=1e-6) else float((high - low) / span)
    return Law(slope, float(low - slope * first))


def checked_fit(curve: Curve, size: int) -> Fit:
    law = fit_law(curve.patches, curve.means)
    errors = fitted_qualities(law, curve.patches) - curve.means
    predicted = fitted_qualities(fit_law(curve.patches[:-1], curve.means[:-1]), curve.patches)
    return Fit(
        size,
        law.a,
        law.b,
        least_patches=round(curve.patches[0]),
        most_patches=round(curve.patches[-1]),
        patches_per_image=round(float(curve.patches[-1] / curve.images[-1]), 3),
        largest_error=float(np.abs(errors).max()),
        held_out_error=float(predicted[-1] - curve.means[-1]),
    )


def fitted_qualities(law: Law, patches: np.ndarray) -> np.ndarray:
    """The curve at many counts; zero below its pole."""
    return 1 - 1 / np.maximum(law.a * np.log(patches) + law.b, 1)
