"""The pictures that a report shows: the strongest queries, each beside its sources."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from patchspark.core.audit.overlay import Box
from patchspark.core.audit.queries import QuerySet
from patchspark.core.audit.regions import Region
from patchspark.corpus.reader import ImageRecord
from patchspark.corpus.selection import Selection
from patchspark.engines.base import Engine
from patchspark.imaging.encode import to_uint8
from patchspark.imaging.resize import shrink
from patchspark.scan.fold import map_corpus

_MOST_QUERIES, _MOST_REGIONS = 50, 6
_QUERY_SIDE, _SOURCE_SIDE, _CROP_SIDE = 560, 280, 140


@dataclass(frozen=True)
class View:
    """A reduced image, and a close-up of each of its regions."""

    name: str
    height: int
    width: int
    pixels: np.ndarray
    crops: dict[int, np.ndarray]
    """By the region's rank among all findings."""


@dataclass(frozen=True)
class Exhibit:
    query: View
    regions: list[tuple[int, Region, View]]
    """Each one's rank, and its source."""
    left_out: int


def exhibits_of(
    engine: Engine, selection: Selection, queries: QuerySet, regions: Sequence[Region]
) -> list[Exhibit]:
    """From regions that are sorted strongest first."""
    ranks = defaultdict(list)
    for rank, region in enumerate(regions):
        ranks[region.query].append(rank)
    shown = {query: ranks[query][:_MOST_REGIONS] for query in list(ranks)[:_MOST_QUERIES]}
    boxes: dict[int, dict[int, Box]] = defaultdict(dict)
    for rank in (rank for listed in shown.values() for rank in listed):
        boxes[regions[rank].source][rank] = regions[rank].source_box
    numbers = np.array(list(boxes), int)
    sources = map_corpus(engine, _Viewer(boxes), selection, "Fetching pixels", numbers=numbers)

    def exhibit(query: int, listed: list[int]) -> Exhibit:
        own = {rank: regions[rank].box for rank in listed}
        return Exhibit(
            _view(queries.labels[query], queries.pixels(query), own, _QUERY_SIDE),
            [(rank, regions[rank], sources[regions[rank].source]) for rank in listed],
            len(ranks[query]) - len(listed),
        )

    return [exhibit(*entry) for entry in shown.items()]


@dataclass(frozen=True)
class _Viewer:
    boxes: dict[int, dict[int, Box]]

    def __call__(self, image: ImageRecord) -> View:
        return _view(image.source, image.pixels(), self.boxes[image.number], _SOURCE_SIDE)


def _view(name: str, pixels: np.ndarray, boxes: dict[int, Box], side: int) -> View:
    pixels, crops = to_uint8(pixels), {}
    for rank, box in boxes.items():
        (top, left), (bottom, right) = np.rint(box).astype(int)
        crops[rank] = shrink(pixels[top:bottom, left:right], _CROP_SIDE).copy()
    return View(name, pixels.shape[0], pixels.shape[1], shrink(pixels, side), crops)
