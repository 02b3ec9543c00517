"""The report of a benchmark, after Figures 3 to 6 and Tables 1 and 2 of Arietta and Lawrence."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from patchspark.core.benchmark.comparison import Row
from patchspark.core.benchmark.settings import DEFAULT
from patchspark.options.search import METHODS
from patchspark.reports.page import render
from patchspark.reports.plots import COLOURS, figure_uri, new_figure

_PAPER_MEGABYTES = {
    ("kdtree", 6): 305,
    ("kdtree", 12): 1100,
    **{(method, 6): 69 for method in ("lsh", "adaptive-lsh")},
    **{(method, 12): 70 for method in ("lsh", "adaptive-lsh")},
}
_MEASURES = {"match_accuracy": "Match accuracy (%)", "region_difference": "Region difference (%)"}


def benchmark_report(summary: Mapping[str, Any]) -> bytes:
    rows = summary["results"]
    return render(
        "benchmark.html",
        summary=summary,
        alone=figure_uri(accuracy_figure(rows)),
        merged=figure_uri(accuracy_figure(rows, "merged_")),
        phases=figure_uri(_phases_figure(rows)),
        memory={(row["method"], row["patch_size"]): row["peak_megabytes"] for row in rows},
        paper_memory=_PAPER_MEGABYTES,
    )


def accuracy_figure(rows: Sequence[Row], prefix: str = "") -> Figure:
    """Both measures against time, with a column for each patch size."""
    sizes = _by_size(rows)
    with new_figure(max(4.6 * len(sizes), 7), 6.2) as figure:
        panels = figure.subplots(2, len(sizes), sharex="col", squeeze=False)
        for column, (size, sized) in zip(panels.T, sizes.items(), strict=True):
            for axes, (measure, title) in zip(column, _MEASURES.items(), strict=True):
                _draw_methods(axes, sized, prefix + "seconds", prefix + measure)
                axes.set_ylabel(title)
            column[0].set(title=f"{size}×{size} patches", ylim=(0, 104))
            column[1].set_xlabel("Seconds per image, to build and search")
        handles = panels[0, 0].get_legend_handles_labels()
        figure.legend(*handles, loc="outside upper center", ncols=len(METHODS))
    return figure


def _draw_methods(axes: Axes, rows: Sequence[Row], time: str, measure: str) -> None:
    for method, colour in zip(METHODS, COLOURS, strict=False):
        own = [row for row in rows if row["method"] == method and row[measure] is not None]
        for timed, style in ((False, "o-"), (True, "s--")):
            swept = [row for row in own if bool(row["deadline"]) == timed]
            if points := sorted((row[time], row[measure]) for row in swept):
                label = f"{method} by deadline" if timed else method
                axes.plot(*np.transpose(points), style, color=colour, ms=4, label=label)
    defaults = [row for row in rows if row["setting"] == DEFAULT and row[measure] is not None]
    rings = [row[time] for row in defaults], [row[measure] for row in defaults]
    axes.plot(*rings, "ko", ms=10, mfc="none", mew=0.8, label="default settings")
    axes.set_xscale("log")
    shortest, longest = axes.get_xlim()
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if longest < 300 * shortest else (1,)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(NullFormatter())


def _phases_figure(rows: Sequence[Row]) -> Figure:
    """The wall time of the merged jobs, divided by their images so that all rows compare."""
    sizes = _by_size(rows)
    with new_figure(max(4.6 * len(sizes), 7), 1.2 + 0.26 * len(rows) / len(sizes)) as figure:
        panels = figure.subplots(1, len(sizes), sharey=True, squeeze=False)[0]
        for axes, (size, sized) in zip(panels, sizes.items(), strict=True):
            names = [f"{row['method']}, {row['setting']}" for row in sized]
            for phase, offset in (("map", -0.2), ("reduce", 0.2)):
                seconds = [row[f"{phase}_seconds"] / row["image_searches"] for row in sized]
                axes.barh(np.arange(len(sized)) + offset, seconds, 0.4, label=phase)
            axes.set_yticks(range(len(names)), names)
            axes.set(title=f"{size}×{size} patches", xlabel="Wall seconds per image", xscale="log")
        panels[0].invert_yaxis()
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper right", ncols=2)
    return figure


def _by_size(rows: Sequence[Row]) -> dict[int, list[Row]]:
    sizes = sorted({row["patch_size"] for row in rows})
    return {size: [row for row in rows if row["patch_size"] == size] for size in sizes}
