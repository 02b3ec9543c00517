"""The report of a study."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from patchspark.core.reconstruct.mosaic import DIFFERENCE_GAIN, Mosaic
from patchspark.core.study.caveats import GOOD_ERROR, fit_caveats
from patchspark.core.study.fitting import Curve, Measurement
from patchspark.core.study.model import PAPER, Fit, StudyModel
from patchspark.reports.page import photo_uri, render
from patchspark.reports.plots import figure_uri
from patchspark.reports.study_plots import fits_figure, needs_figure, scores_figure

_MOST_QUERIES = 4
"""Shown one by one. The fits and `measurements.csv` cover them all."""
_MOST_TIERS = 4
_CROP = (160, 240)


class Gallery:
    """Central crops of the first queries: at the smallest and largest size, and a few tiers."""

    def __init__(self, sizes: Sequence[int], tiers: Sequence[int]) -> None:
        self._sizes = {min(sizes), max(sizes)}
        self._tiers = {tiers[round(n)] for n in np.linspace(0, len(tiers) - 1, _MOST_TIERS)}
        self.strips: dict[tuple[int, int], list[tuple[Measurement, str, str]]] = {}
        """By query and patch size: the scores, the reconstruction and its difference."""
        self.originals: dict[int, tuple[str, str]] = {}
        """By query: the original, and the difference of its low band."""

    def consider(self, query: int, row: Measurement, mosaic: Mosaic, picture: np.ndarray) -> None:
        if query < _MOST_QUERIES and row.patch_size in self._sizes and row.images in self._tiers:
            if query not in self.originals:
                missing = mosaic.difference(mosaic.low_band)
                self.originals[query] = _crop(mosaic.original), _crop(missing)
            shown = row, _crop(picture), _crop(mosaic.difference(picture))
            self.strips.setdefault((query, row.patch_size), []).append(shown)


def _crop(pixels: np.ndarray) -> str:
    top, left = np.maximum(np.subtract(pixels.shape[:2], _CROP) // 2, 0)
    return photo_uri(pixels[top : top + _CROP[0], left : left + _CROP[1]])


def study_report(
    summary: Mapping[str, Any],
    model: StudyModel,
    measurements: Sequence[Measurement],
    gallery: Gallery,
) -> bytes:
    labels = list(dict.fromkeys(row.query_image for row in measurements))[:_MOST_QUERIES]
    return render(
        "study.html",
        summary=summary,
        constants=[_constants(fit, Curve.of(measurements, fit.patch_size)) for fit in model.fits],
        fits=figure_uri(fits_figure(model, measurements)),
        needs=figure_uri(needs_figure(model)),
        scores=figure_uri(scores_figure(measurements, labels)),
        shown=len(labels),
        gallery=gallery,
        gain=DIFFERENCE_GAIN,
        good_error=GOOD_ERROR,
    )


def _constants(fit: Fit, curve: Curve) -> list[str]:
    paper = PAPER.nearest(fit.patch_size)
    measured = curve.means[-1]
    return [
        f"{fit.patch_size}×{fit.patch_size}",
        f"{fit.a:.3f}, {fit.b:.3f}",
        f"{paper.a:.3f}, {paper.b:.3f}" if paper.patch_size == fit.patch_size else "–",
        f"{fit.largest_error:.4f}",
        f"{measured:.4f}",
        f"{measured + fit.held_out_error:.4f}",
        "no" if any(fit_caveats(fit)) else "yes",
    ]
