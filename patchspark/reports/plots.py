"""Matplotlib figures in the reports' one style."""

import io
from collections.abc import Iterator
from contextlib import contextmanager

import matplotlib
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from patchspark.reports.page import data_uri

COLOURS = ["#d9480f", "#1c7ed6", "#2b8a3e", "#7048e8", "#c2255c", "#0c8599", "#868e96"]

_STYLE: dict = {
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e9ecef",
    "legend.frameon": False,
    "font.size": 10,
}


@contextmanager
def new_figure(width: float, height: float) -> Iterator[Figure]:
    """A figure, sized in inches, to draw on inside the block.

    Pass `parse_math=False` with any text that holds a user's words.
    """
    with matplotlib.rc_context(_STYLE):
        yield Figure(figsize=(width, height), dpi=130, layout="constrained")


def figure_png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png")
    return buffer.getvalue()


def figure_uri(figure: Figure) -> str:
    return data_uri(figure_png(figure), "image/png")
