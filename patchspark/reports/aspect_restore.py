"""The report of `aspect restore`, and the words for its decisions."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from patchspark.core.aspect.restoration import RestoredShape
from patchspark.reports.page import data_uri, render

_MOST_SHOWN = 100
_NAMED_SHAPES = [(1, 1), (5, 4), (4, 3), (3, 2), (16, 10), (16, 9), (2, 1)]


def restoration_report(
    summary: Mapping[str, Any], previews: Sequence[tuple[RestoredShape, bytes]]
) -> bytes:
    """The least certain decisions come first, since those are the ones to check."""
    ranked = sorted(previews, key=lambda pair: pair[0].probability or 0)

    def shown(changed: bool) -> list[tuple[RestoredShape, str]]:
        chosen = [pair for pair in ranked if pair[0].changed == changed][:_MOST_SHOWN]
        return [(result, data_uri(preview, "image/jpeg")) for result, preview in chosen]

    return render(
        "aspect_restore.html",
        summary=summary,
        restored=shown(True),
        unchanged=shown(False),
        shape_name=shape_name,
        verdict=verdict,
    )


def verdict(result: RestoredShape) -> str:
    """What was done, with the probability that decided it."""
    present = shape_name(result.present_ratio)
    if result.probability is None:
        return f"left at {present}, as {result.reason}"
    # Rounded down, because no decision is certain.
    percent = min(math.floor(100 * result.probability), 99)
    if not result.changed:
        return f"left at {present} ({percent}% that it is sound)"
    return (
        f"restored from {present} to {shape_name(result.ratio)},"
        f" {result.width}x{result.height} ({percent}% that it was squashed)"
    )


def shape_name(ratio: float) -> str:
    for sides in _NAMED_SHAPES:
        for width, height in (sides, sides[::-1]):
            if math.isclose(ratio, width / height, rel_tol=0.01):
                return f"{width}:{height}"
    return f"{ratio:.2f}:1" if ratio > 1 else f"1:{1 / ratio:.2f}"
