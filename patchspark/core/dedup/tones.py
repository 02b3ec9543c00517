"""Predicts one of two aligned pictures from the other, through the edits that change no content.

Those are a tone curve, another mix of the colours, and a blur or a sharpening. They may lose
information, so both directions are fitted and the better one is used.
"""

from typing import NamedTuple

import numpy as np

from patchspark.core.dedup.kernels.pixels import KNOTS, TERMS, model_terms, predicted

_FITTED = 800
"""About how many samples the prediction is fitted to."""
_BENDS = np.diff(np.eye(KNOTS, TERMS), 2, axis=0)
_STIFFNESS = 0.05 * _BENDS.T @ _BENDS + np.diag([1e-6] * KNOTS + [300.0] * (TERMS - KNOTS))
_AS_IT_IS = np.r_[np.linspace(0, 255, KNOTS), np.zeros(TERMS - KNOTS)]


class MatchedTones(NamedTuple):
    lumas: np.ndarray
    """Of both pictures, one of them as it predicts the other."""
    gain: np.float32
    """How much to magnify their gap: a copy with less contrast hides differences in proportion."""
    is_toned: bool


def match_tones(planes: np.ndarray, some: np.ndarray) -> MatchedTones:
    """From both pictures' luma and chroma, and the flat indices of some pixels that they share."""
    lumas = planes.reshape(2, 3, -1)[:, 0, some]
    # Noise and resampling leave the levels of equal rank alone, and a stamp most of the pixels.
    by_rank, by_place = (np.abs(first - second) for first, second in (np.sort(lumas), lumas))
    is_toned = bool(by_rank.clip(0, 8).mean() > 2 and (by_place > 2).mean() > 0.3)
    # Rare highlights and shadows need samples of their own, if the tones were changed at all.
    extremes = np.argsort(lumas.sum(axis=0))[np.r_[:30, -30:0]] if is_toned else some[:0]
    chosen = np.r_[some[:: len(some) // _FITTED | 1], some[extremes]]
    places = np.column_stack(np.divmod(chosen, planes.shape[-1]))
    places = places.clip(2, np.subtract(planes.shape[2:], 3))
    models = [_fitted(planes[side], planes[1 - side], places, is_toned) for side in (0, 1)]
    source = int(models[1][1] < models[0][1])
    matched, spreads = planes[:, 0].copy(), lumas.std(axis=1) + 1
    matched[source] = predicted(planes[source], models[source][0])
    gain = np.float32(np.clip(spreads[source] / spreads[1 - source], 1, 2))
    return MatchedTones(matched, gain, is_toned)


def _fitted(
    source: np.ndarray, target: np.ndarray, places: np.ndarray, is_toned: bool
) -> tuple[np.ndarray, float]:
    """Robust weights that predict the luma of `target`, and their error over its spread."""
    terms, (levels, *chroma) = model_terms(source, places), target[:, *places.T].astype(np.float64)
    if not is_toned and np.abs(chroma).max() > 6:  # Only grey is mixed from the colours anew.
        terms[:, KNOTS : KNOTS + 2] = 0
    departure = levels - terms @ _AS_IT_IS
    errors = np.zeros(len(levels)) if is_toned else np.abs(departure)
    stiffness = _STIFFNESS + (0 if is_toned else 0.3) * np.eye(TERMS)
    for _ in range(4 if is_toned else 2):
        trust = 1 / (1 + (errors / (2 + 3 * median(errors))) ** 2)
        weighted = terms.T * (trust if is_toned else trust**2)
        change = np.linalg.solve(weighted @ terms + stiffness, weighted @ departure)
        errors = np.abs((terms @ (_AS_IT_IS + change)).clip(0, 255) - levels)
    return (_AS_IT_IS + change).astype(np.float32), errors.clip(0, 15).mean() / (levels.std() + 1)


def median(values: np.ndarray) -> float:
    """Quicker than NumPy's on a few values, and 0 for none."""
    middle = len(values) // 2
    return float(np.partition(values, middle)[middle]) if len(values) else 0.0
