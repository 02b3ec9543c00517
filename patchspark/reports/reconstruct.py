"""The report of a reconstruction: the pictures side by side, whole and close up."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from patchspark.core.reconstruct.mosaic import DIFFERENCE_GAIN, Mosaic
from patchspark.core.search.space import Space
from patchspark.reports.page import photo_uri, pixels_uri, render, short_name

_DETAIL_SIDE = 96
_MOST_SOURCES = 10


def reconstruction_report(
    label: str, summary: Mapping[str, Any], space: Space, mosaic: Mosaic, uses: np.ndarray
) -> bytes:
    """`uses` counts the patches that each corpus image gave."""
    picture, low_band = mosaic.picture, mosaic.low_band
    pictures = [mosaic.original, picture, mosaic.difference(picture), low_band]
    detail = _busiest_square(mosaic.difference(low_band))
    names = space.selection.catalog["source"]
    return render(
        "reconstruct.html",
        label=label,
        summary=summary,
        options=space.options,
        gain=DIFFERENCE_GAIN,
        wholes=[photo_uri(pixels) for pixels in pictures],
        details=[pixels_uri(pixels[detail]) for pixels in pictures],
        sources=[
            (short_name(names[number]), f"{uses[number]:,}", f"{uses[number] / uses.sum():.1%}")
            for number in np.argsort(-uses, kind="stable")[:_MOST_SOURCES].tolist()
            if uses[number]
        ],
    )


def _busiest_square(detail: np.ndarray) -> tuple[slice, slice]:
    side = min(_DETAIL_SIDE, *detail.shape[:2])
    rows, cols = (range(0, length - side + 1, side // 2) for length in detail.shape[:2])
    squares = [(slice(row, row + side), slice(col, col + side)) for row in rows for col in cols]
    return max(squares, key=lambda square: int(detail[square].sum()))
