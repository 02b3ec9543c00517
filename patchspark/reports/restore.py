"""The before-and-after report of `upscale` and `denoise`."""

from typing import Any

from patchspark.core.restore.previews import Preview
from patchspark.core.restore.results import RestoredImage
from patchspark.reports.page import render


def restoration_report(
    summary: dict[str, Any], shown: list[tuple[RestoredImage, Preview]], factor: int | None
) -> bytes:
    return render("restore.html", summary=summary, shown=shown, factor=factor)
