"""The plots of a study, after Figures 8, 10 and 11 of Arietta and Lawrence (2011)."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from patchspark.core.study.fitting import Curve, Measurement, fitted_qualities
from patchspark.core.study.model import PAPER, Fit, Law, StudyModel
from patchspark.reports.page import short_name
from patchspark.reports.plots import COLOURS, new_figure

_COLUMNS = 4
_QUALITIES = (0.80, 0.86, 0.89, 0.92, 0.95, 0.98)
_MOST_DIGITS = 30
_LOW_BAND: dict = {"color": "#495057", "linestyle": ":", "label": "low band alone"}


def scores_figure(measurements: Sequence[Measurement], labels: Sequence[str]) -> Figure:
    """PSNR and SSIM against the number of images, with a column for each of a few queries."""
    sizes = sorted({row.patch_size for row in measurements})
    with new_figure(max(2.9 * len(labels), 6.5), 5.4) as figure:
        panels = figure.subplots(2, len(labels), sharex=True, squeeze=False)
        for column, label in zip(panels.T, labels, strict=True):
            own = [row for row in measurements if row.query_image == label]
            for axes, score in zip(column, ("psnr", "ssim"), strict=True):
                for size in sizes:
                    curve = Curve.of(own, size, score)
                    points = curve.images, curve.means, curve.deviations
                    axes.errorbar(*points, fmt="o-", ms=4, label=f"{size}×{size}")
                axes.axhline(getattr(own[0], f"low_band_{score}"), **_LOW_BAND)
            name = short_name(label)
            title = name if len(name) <= 28 else "…" + name[-27:]
            column[0].set_title(title, parse_math=False, fontsize=10)
            column[1].set(xscale="log", xlabel="Images")
        panels[0, 0].set_ylabel("PSNR (dB)")
        panels[1, 0].set_ylabel("SSIM")
        _legend(figure, panels[0, 0])
    return figure


def fits_figure(model: StudyModel, measurements: Sequence[Measurement]) -> Figure:
    """Each size's mean SSIM under its fitted curve, beside the paper's curve."""
    columns = min(len(model.fits), _COLUMNS)
    rows = math.ceil(len(model.fits) / columns)
    with new_figure(max(2.9 * columns, 7), 0.5 + 3.7 * rows) as figure:
        panels = figure.subplots(rows, columns, sharey=True, squeeze=False).ravel()
        for axes, fit in zip(panels, model.fits, strict=False):
            _draw_fit(axes, fit, Curve.of(measurements, fit.patch_size))
            axes.axhline(model.low_band_ssim, **_LOW_BAND)
        for axes in panels[len(model.fits) :]:
            axes.remove()
        panels[0].set_ylabel("Mean SSIM")
        _legend(figure, panels[0])
    return figure


def _draw_fit(axes: Axes, fit: Fit, curve: Curve) -> None:
    size, paper = fit.patch_size, PAPER.nearest(fit.patch_size)
    measured = np.geomspace(fit.least_patches, fit.most_patches)
    beyond = np.geomspace(fit.most_patches, max(paper.most_patches, 10 * fit.most_patches))
    axes.plot(measured, fitted_qualities(fit.law, measured), color=COLOURS[0], label="fit")
    axes.plot(beyond, fitted_qualities(fit.law, beyond), "--", c=COLOURS[0], label="extrapolated")
    if paper.patch_size == size:
        theirs = np.geomspace(paper.least_patches, paper.most_patches)
        axes.plot(theirs, fitted_qualities(paper.law, theirs), color=COLOURS[1], label="the paper")
    axes.errorbar(curve.patches, curve.means, curve.deviations, fmt="ko", ms=4, label="measured")
    axes.set(xscale="log", xlabel="Patches")
    axes.set_title(f"{size}×{size}: a = {fit.a:.3f}, b = {fit.b:.3f}", fontsize=10)


def needs_figure(model: StudyModel) -> Figure:
    """The patches that each quality needs, against the dimension of a patch."""
    with new_figure(9, 4.8) as figure:
        axes = figure.subplots()
        for quality, colour in zip(_QUALITIES, COLOURS, strict=False):
            axes.plot(*_needs(model, quality), "o-", c=colour, ms=4, label=f"SSIM {quality:.2f}")
            axes.plot(*_needs(PAPER, quality), "--", c=colour, lw=0.9)
        axes.plot([], [], "k--", lw=0.9, label="the paper")
        most = math.log10(max(fit.most_patches for fit in model.fits))
        axes.axhspan(0, most, color="#868e96", alpha=0.12, lw=0, label="within this corpus")
        axes.plot([], [], " ", label=f"low band alone: {model.low_band_ssim:.3f}")
        sizes = sorted({fit.patch_size for fit in (*model.fits, *PAPER.fits)})
        axes.set(xscale="log", ylim=(0, _MOST_DIGITS), ylabel="Patches needed")
        axes.set_xticks([3 * size**2 for size in sizes], [f"{3 * n**2}\n{n}×{n}" for n in sizes])
        axes.set_xticks([], minor=True)
        axes.set_xlabel("Dimension of an RGB patch")
        axes.yaxis.set_major_formatter("$10^{{{x:.0f}}}$")
        figure.legend(loc="outside right upper")
    return figure


def _needs(model: StudyModel, quality: float) -> tuple[list[int], list[float]]:
    def digits(law: Law) -> float:
        return law.log_patches(quality) / math.log(10) if law.a > 0 else math.nan

    return [3 * fit.patch_size**2 for fit in model.fits], [digits(fit.law) for fit in model.fits]


def _legend(figure: Figure, axes: Axes) -> None:
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=5)
