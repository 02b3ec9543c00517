"""The report of `dedup`: every group, with its keeper first, over as many pages as it takes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from patchspark.core.dedup.listing import Listed, Row
from patchspark.core.dedup.pictures import Pictures
from patchspark.corpus.reader import ImageRecord
from patchspark.imaging.decode import decode_reduced
from patchspark.imaging.encode import encode
from patchspark.reports.page import data_uri, render
from patchspark.scan.runner import Runner, megapixels
from patchspark.storage.output import REPORT_FILE, Output

_PAGE = 1000
"""About how many pictures a page shows."""
_THUMBNAIL = 200

Page = list[tuple[int, Listed]]
"""Groups with their numbers. One that fills several pages has its keeper on each."""


@dataclass(frozen=True)
class DedupReport:
    pictures: Pictures
    listed: Sequence[Listed]
    summary: dict[str, Any]

    def write(self, runner: Runner, folder: Output) -> None:
        pages = list(self._pages())
        names = [REPORT_FILE, *(f"report-{n}.html" for n in range(2, len(pages) + 1))]
        shown = self.pictures.among(np.unique([row.number for rows in self.listed for row in rows]))
        with runner.job("Drawing", sum(megapixels(each, own) for _, each, own in shown)):
            folder.add_report(self.summary, lambda: self._drawn(runner, pages[0], names, 0))
            for index in range(1, len(pages)):
                folder.file(names[index]).write_bytes(
                    self._drawn(runner, pages[index], names, index)
                )

    def first_page(self, runner: Runner) -> bytes:
        return self._drawn(runner, next(self._pages()), [], 0)

    def _pages(self) -> Iterator[Page]:
        page: Page = []
        count = 0
        for group, (keeper, *copies) in enumerate(self.listed):
            for start in range(0, len(copies), _PAGE):
                if count >= _PAGE:
                    yield page
                    page, count = [], 0
                page.append((group, [keeper, *copies[start : start + _PAGE]]))
                count += len(page[-1][1])
        yield page

    def _drawn(self, runner: Runner, page: Page, names: list[str], index: int) -> bytes:
        numbers = np.unique([row.number for _, rows in page for row in rows])
        thumbnails = {
            offset + number: found
            for offset, selection, own in self.pictures.among(numbers)
            for number, found in runner.map(_thumbnail, selection, numbers=own).items()
        }

        def card(row: Row) -> dict[str, Any]:
            height, width = self.pictures.shapes[row.number].tolist()
            size = self.pictures.catalog["bytes"][row.number].as_py()
            shown = {"picture": thumbnails.get(row.number), "kilobytes": max(size / 1000, 1)}
            return row._asdict() | shown | {"width": width, "height": height}

        groups = [(group, len(self.listed[group]), list(map(card, rows))) for group, rows in page]
        return render("dedup.html", summary=self.summary, groups=groups, pages=names, here=index)


def _thumbnail(image: ImageRecord) -> str:
    picture = Image.fromarray(decode_reduced(image.content, _THUMBNAIL).pixels)
    picture.thumbnail((_THUMBNAIL, _THUMBNAIL), Image.Resampling.BILINEAR)
    return data_uri(encode(np.asarray(picture), "JPEG", quality=80), "image/jpeg")
