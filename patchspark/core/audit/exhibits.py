"""The pictures that a report shows: the strongest queries, each beside its sources."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from PIL import Image

from patchspark.core.audit.photo import visible
from patchspark.core.audit.queries import QuerySet
from patchspark.core.audit.regions import OWN_IMAGE, Region
from patchspark.corpus.reader import ImageRecord
from patchspark.corpus.selection import Selection
from patchspark.imaging.decode import read_picture
from patchspark.imaging.resize import fitted_size, shrink
from patchspark.scan.runner import Runner

_MOST_QUERIES, _MOST_PICTURES = 50, 1000
"""The queries share the pictures equally. Regions beyond those are listed by name."""
_QUERY_SIDE, _SOURCE_SIDE, _CROP_SIDE = 560, 280, 112


@dataclass(frozen=True)
class Thumbnail:
    """A reduced image, and a close-up of each of its regions."""

    name: str
    height: int
    width: int
    pixels: np.ndarray
    crops: dict[int, np.ndarray]
    """By the region's rank. They are turned and mirrored so that the two of a region match."""


@dataclass(frozen=True)
class Exhibit:
    query: Thumbnail
    regions: list[tuple[int, Region, Thumbnail]]
    """Each one's rank, and its source."""
    left_out: list[Region]


def exhibits_of(
    runner: Runner,
    selection: Selection | None,
    queries: QuerySet,
    regions: Sequence[Region],
    most_queries: int = _MOST_QUERIES,
    most_pictures: int = _MOST_PICTURES,
) -> list[Exhibit]:
    """From regions that are sorted strongest first."""
    ranks = defaultdict(list)
    for rank, region in enumerate(regions):
        ranks[region.query].append(rank)
    chosen = list(ranks)[:most_queries]
    room = max(most_pictures // max(len(chosen), 1), 1)
    outlines: dict[int, dict[int, np.ndarray]] = defaultdict(dict)
    for rank in (rank for query in chosen for rank in ranks[query][:room]):
        outlines[regions[rank].source][rank] = regions[rank].source_outline
    clones, sources = outlines.pop(OWN_IMAGE, {}), {}
    if selection and outlines:
        numbers, task = np.array(list(outlines)), partial(_source_thumbnail, outlines)
        sources = runner.map(task, selection, "Fetching pixels", numbers=numbers)

    def exhibit(query: int) -> Exhibit:
        name, pixels, shown = (
            queries.labels[query],
            visible(queries.picture(query)),
            ranks[query][:room],
        )
        if own := {rank: clones[rank] for rank in shown if rank in clones}:
            sources[OWN_IMAGE] = _thumbnail(name, pixels, own, _SOURCE_SIDE)
        return Exhibit(
            _thumbnail(name, pixels, {rank: regions[rank].outline for rank in shown}, _QUERY_SIDE),
            [(rank, regions[rank], sources[regions[rank].source]) for rank in shown],
            [regions[rank] for rank in ranks[query][room:]],
        )

    return [exhibit(query) for query in chosen]


def _source_thumbnail(
    outlines: Mapping[int, dict[int, np.ndarray]], image: ImageRecord
) -> Thumbnail:
    pixels = visible(read_picture(image.content))
    return _thumbnail(image.source, pixels, outlines[image.number], _SOURCE_SIDE)


def _thumbnail(
    name: str, pixels: np.ndarray, outlines: dict[int, np.ndarray], side: int
) -> Thumbnail:
    image, crops = Image.fromarray(pixels), {}
    for rank, outline in outlines.items():
        sides = np.hypot(*(outline[[3, 1]] - outline[0]).T).round().astype(int).clip(1).tolist()
        size, quad = (
            fitted_size(sides[0], sides[1], 4 * _CROP_SIDE)[::-1],
            outline[[0, 3, 2, 1], ::-1],
        )
        crop = image.transform(
            size, Image.Transform.QUAD, quad.ravel().tolist(), Image.Resampling.BILINEAR
        )
        crops[rank] = shrink(np.asarray(crop), _CROP_SIDE)
    return Thumbnail(name, len(pixels), pixels.shape[1], shrink(pixels, side), crops)
