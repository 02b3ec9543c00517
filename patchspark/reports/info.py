"""The contact sheet of a corpus."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from patchspark.corpus.reader import ImageRecord
from patchspark.imaging.decode import decode_reduced
from patchspark.reports.page import photo_uri, render

_THUMBNAIL_SIDE = 256


def thumbnail(image: ImageRecord) -> str:
    return photo_uri(decode_reduced(image.content, _THUMBNAIL_SIDE).pixels, _THUMBNAIL_SIDE)


def contact_sheet(
    summary: Mapping[str, Any], shown: pa.Table, thumbnails: Mapping[int, str]
) -> bytes:
    """`shown` holds rows of the catalog, and `thumbnails` a picture for each by its number."""
    rows = shown.to_pylist()
    images = [rows[number] | {"picture": picture} for number, picture in thumbnails.items()]
    return render("info.html", summary=summary, images=sorted(images, key=lambda i: i["source"]))
