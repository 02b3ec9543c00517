"""The reports of `aspect train` and `aspect evaluate`."""

import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, NullLocator, PercentFormatter

from patchspark.core.aspect import views
from patchspark.core.aspect.evaluation import CLOSE, Answer, ImageScore
from patchspark.reports.page import photo_uri, render
from patchspark.reports.plots import COLOURS, figure_uri, new_figure

_GALLERY_IMAGES = 8
_MOST_POINTS = 4000
_TICKS = {"1:2": 1 / 2, "3:4": 3 / 4, "1:1": 1, "4:3": 4 / 3, "2:1": 2}


@dataclass(frozen=True)
class GalleryRow:
    name: str
    answer: Answer
    picture: str
    """The browser stretches this one picture to each of the three shapes."""


def training_report(summary: Mapping[str, Any], error_name: str) -> bytes:
    history = summary["history"]
    with new_figure(7, 3.4) as figure:
        axes = figure.subplots()
        for key, label in (("train_error", "training"), ("held_out_error", "held out")):
            if history[0][key] is not None:
                errors = [epoch[key] for epoch in history]
                axes.plot(range(1, len(history) + 1), errors, marker="o", markersize=4, label=label)
        axes.set(xlabel="epoch", ylabel=error_name, ylim=(0, None))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.legend()
        return render("aspect_training.html", summary=summary, curves=figure_uri(figure))


def gallery_numbers(images: Sequence[ImageScore]) -> np.ndarray:
    """Images at even steps from the best to the worst, so that the gallery flatters no one."""
    order = np.argsort([image.plain.whole.l1 for image in images], kind="stable")
    return order[np.linspace(0, len(order) - 1, _GALLERY_IMAGES).round().astype(int)]


def gallery_row(pixels: np.ndarray, score: ImageScore) -> GalleryRow:
    picture = photo_uri(np.asarray(views.working_copy(pixels)), max_side=320)
    return GalleryRow(posixpath.basename(score.source), score.plain.whole, picture)


def evaluation_report(
    summary: Mapping[str, Any], images: Sequence[ImageScore], gallery: Sequence[GalleryRow]
) -> bytes:
    return render(
        "aspect_evaluation.html",
        summary=summary,
        scatter=_scatter_plots(images),
        by_ratio=_share_plots(summary["by_ratio"], "true ratio"),
        by_objects=summary["by_objects"] and _share_plots(summary["by_objects"], "objects"),
        gallery=sorted(gallery, key=lambda row: row.answer.l1),
    )


def _scatter_plots(images: Sequence[ImageScore]) -> str:
    panels = {
        "Whole photos": [image.plain.whole for image in images],
        "Balanced crops": [answer for image in images for answer in image.plain.balanced],
    }
    if controls := [image.reencoded for image in images if image.reencoded]:
        panels["Balanced crops, re-encoded"] = [a for trial in controls for a in trial.balanced]
    with new_figure(3.5 * len(panels), 3.7) as figure:
        for axes, (title, answers) in zip(
            figure.subplots(1, len(panels)), panels.items(), strict=True
        ):
            _scatter(axes, answers[:_MOST_POINTS])
            axes.set_title(title)
        figure.axes[0].set_ylabel("predicted ratio")
        return figure_uri(figure)


def _scatter(axes: Axes, answers: Sequence[Answer]) -> None:
    limits = (0.38, 2.6)
    axes.plot(limits, limits, color=COLOURS[-1], linewidth=1)
    points = np.array([(answer.truth, answer.prediction.ratio) for answer in answers])
    truths, predictions = points.clip(*limits).T
    axes.scatter(truths, predictions, s=12, alpha=0.45, linewidths=0, clip_on=False)
    axes.set(xscale="log", yscale="log", xlim=limits, ylim=limits, xlabel="true ratio")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_ticks(list(_TICKS.values()), list(_TICKS))
        axis.set_minor_locator(NullLocator())


def _share_plots(bins: Sequence[Mapping[str, Any]], name: str) -> str:
    labels = [row["bin"].replace(" to ", "–").replace(" and over", "+") for row in bins]
    counts, shares = (np.array([row[key] for row in bins]) for key in ("images", "within_0.03"))
    with new_figure(10.5, 2.8) as figure:
        left, right = figure.subplots(1, 2)
        left.bar(labels, counts, color="#ced4da", label="all")
        left.bar(labels, counts * shares, color=COLOURS[0], label=f"within {CLOSE}")
        left.set(xlabel=name, ylabel="images")
        left.yaxis.set_major_locator(MaxNLocator(integer=True))
        left.legend()
        right.bar_label(right.bar(labels, shares), fmt="{:.0%}")
        right.set(xlabel=name, ylabel=f"share within {CLOSE}", ylim=(0, 1.1))
        right.yaxis.set_major_formatter(PercentFormatter(1))
        return figure_uri(figure)
