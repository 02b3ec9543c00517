"""What still differs between two aligned pictures, after the edits that keep a copy a copy.

One picture is predicted from the other through a tone curve, a mix of its colours and a change of
sharpness. What is left is compared with what compression leaves in the rest of the same pair, so
a pair of clean files is held to a far stricter standard than a pair of battered ones.
"""

from dataclasses import dataclass

import numpy as np

from patchspark.core.dedup.kernels.pixels import (
    KNOTS,
    TERMS,
    block_shifts,
    highest,
    model_terms,
    predicted,
)
from patchspark.core.dedup.views import View
from patchspark.core.keypoints.overlay import Overlay
from patchspark.core.keypoints.sampling import smooth

_FITTED = 1500
"""About how many samples the prediction is fitted to."""
_EDGES = np.array([4, 10, 25, 60], np.float32)
"""The classes of local contrast. Compression and resampling leave more where there is more."""
_MOST_ALLOWED = np.array([18, 22, 28, 40, 64], np.float32)
_LEAST_ALLOWED = np.array([10, 10, 12, 14, 18], np.float32)
_BENDS = np.diff(np.eye(KNOTS, TERMS), 2, axis=0)
_STIFFNESS = 0.05 * _BENDS.T @ _BENDS + np.diag([1e-6] * KNOTS + [300.0] * (TERMS - KNOTS))
_AS_IT_IS = np.r_[np.linspace(0, 255, KNOTS), np.zeros(TERMS - KNOTS)]


@dataclass(frozen=True)
class Difference:
    """Arrays on one grid. Those of the two pictures have the first's and then the second's."""

    planes: np.ndarray
    """Shape (2, 3, rows, columns): luma and chroma as they are."""
    matched: np.ndarray
    """Shape (2, rows, columns): luma, with one picture brought to the other's tones."""
    inside: np.ndarray
    differs: np.ndarray
    unexplained: float
    """The usual error at edges, as a share of their contrast."""

    @property
    def toned(self) -> bool:
        """Whether one is visibly lighter, darker or harder than the other."""
        first, second = self.planes[:, 0, ::4, ::4][:, self.inside[::4, ::4]]
        return _median(np.abs(first - second)) > 4 + 40 * self.unexplained

    @property
    def moved(self) -> float:
        """The share of the textured blocks whose content has shifted, as between two exposures."""
        first, second = self.matched
        shifts = block_shifts((first + second) / 2, first - second, self.inside & ~self.differs)
        return float((shifts > 0.5).sum() / max(len(shifts), 20))


def difference_of(overlay: Overlay, views: tuple[View, View], most: int) -> Difference | None:
    """On a grid of about `most` squared samples or fewer. None if too little is shared."""
    planes = _planes(overlay, views, most)
    if planes is None:
        return None
    outside = np.isnan(planes[0, 0] + planes[1, 0])
    outside[[0, -1]] = outside[:, [0, -1]] = True
    inside = ~highest(outside, 2 if outside.size > 4000 else 1)
    np.nan_to_num(planes, copy=False, posinf=np.inf, neginf=-np.inf)
    if (count := int(inside.sum())) < 150:
        return None
    places = np.argwhere(inside)[:: count // _FITTED | 1]
    models = [_fitted(planes[side], planes[1 - side, 0], places) for side in (0, 1)]
    source = int(models[1][1] < models[0][1])
    matched = planes[:, 0].copy()
    matched[source] = predicted(planes[source], models[source][0])
    # A copy with less contrast hides its differences in proportion.
    spreads = [planes[side, 0][tuple(places.T)].std() + 1 for side in (source, 1 - source)]
    gain = np.float32(np.clip(spreads[0] / spreads[1], 1, 2))
    error = np.abs(matched[0] - matched[1]) * gain
    contrast = np.minimum(spread_of(matched[0]), spread_of(matched[1])) * gain
    classes = sum((contrast > edge).view(np.uint8) for edge in _EDGES)
    some = inside.ravel().nonzero()[0][:: count // 8000 | 1]
    errors, kinds, contrasts = (array.ravel()[some] for array in (error, classes, contrast))
    usual = np.array([_median(errors[kinds == kind]) for kind in range(len(_EDGES) + 1)])
    # Compression rings some way from an edge, into what is flat in the cleaner picture.
    allowed = 7 + 6 * np.maximum(usual, 0.45 * usual.max())
    allowed = allowed.clip(_LEAST_ALLOWED, _MOST_ALLOWED).astype(np.float32)
    unexplained = _median((errors / (contrasts + 10))[contrasts >= np.median(contrasts)])
    return Difference(planes, matched, inside, (error > allowed[classes]) & inside, unexplained)


def spread_of(luma: np.ndarray, reach: int = 2) -> np.ndarray:
    """The contrast around each pixel."""
    return highest(luma, reach) + highest(-luma, reach)


def _planes(overlay: Overlay, views: tuple[View, View], most: int) -> np.ndarray | None:
    def sampled(first: object, second: object, most: int) -> np.ndarray | None:
        untoned = Overlay(first, second, overlay.matrix, (128.0, 1.0, 0.0))
        samples = untoned.sample(overlay.overlap, most)
        return samples and np.stack([samples.first, samples.second])

    if (lumas := sampled(overlay.first, overlay.second, most)) is None:
        return None
    planes = np.zeros((2, 3, *lumas.shape[1:]), np.float32)
    for side in (0, 1):
        smooth(lumas[side], planes[side, 0])
    for band in (0, 1):
        chromas = sampled(views[0].chroma[band], views[1].chroma[band], min(most, 128))
        if chromas is not None:
            rows, cols = (
                ((np.arange(fine) + 0.5) * coarse / fine).astype(int)
                for fine, coarse in zip(lumas.shape[1:], chromas.shape[1:], strict=True)
            )
            planes[:, 1 + band] = (chromas - 128).take(cols, axis=2).take(rows, axis=1)
    return planes


def _fitted(source: np.ndarray, target: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, float]:
    """Weights that predict `target`, robustly, and their error relative to its spread."""
    terms, levels = model_terms(source, places), target[tuple(places.T)].astype(np.float64)
    trust, departure = np.ones(len(levels)), levels - terms @ _AS_IT_IS
    for _ in range(4):
        weighted = terms.T * trust
        change = np.linalg.solve(weighted @ terms + _STIFFNESS, weighted @ departure)
        errors = np.abs(terms @ change - departure)
        trust = 1 / (1 + (errors / (2 + 3 * _median(errors))) ** 2) ** 2
    return (_AS_IT_IS + change).astype(np.float32), errors.clip(0, 15).mean() / (levels.std() + 1)


def _median(values: np.ndarray) -> float:
    middle = len(values) // 2
    return float(np.partition(values, middle)[middle]) if len(values) else 0.0
