"""The report of a search: query patches beside their matches, in context."""

from collections.abc import Mapping, Sequence
from typing import Any

from patchspark.core.search.examples import ImageExamples, context_margin
from patchspark.options.search import SearchOptions
from patchspark.reports.page import photo_uri, pixels_uri, render


def search_report(
    summary: Mapping[str, Any],
    options: SearchOptions,
    images: Sequence[ImageExamples],
    query_images: int,
) -> bytes:
    return render(
        "search.html",
        summary=summary,
        options=options,
        images=images,
        query_images=query_images,
        margin=context_margin(options.patch_size),
        photo_uri=photo_uri,
        pixels_uri=pixels_uri,
    )
