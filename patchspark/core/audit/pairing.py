"""The scan: for each query spot, the nearest spots of the whole corpus."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from patchspark.core.audit.photo import luma
from patchspark.core.audit.spots import Spots, source_spots
from patchspark.core.search.matches import Matches
from patchspark.core.search.points import (
    PointSearcher,
    leading_coordinates,
    search_axes,
    search_order,
)
from patchspark.corpus.reader import ImageRecord, Partition
from patchspark.corpus.selection import Selection
from patchspark.engines.base import Engine
from patchspark.options.audit import AuditOptions
from patchspark.progress import Advance, track

_LEAST_RADIUS, _RADIUS_PER_DETAIL = 0.1, 0.3
"""How far edits may move a spot's vector. A plain blob moves less, and has more lookalikes."""
_BATCH = 500_000
"""Spots of several images are searched together, because more make tighter cells."""
_MEGAPIXELS_PER_PART = 100
_LEVEL_BITS, _PIXEL_BITS = 7, 28
"""A place packs an image's number, a level and a pixel. 28 bits hold 200 megapixels."""


@dataclass(frozen=True)
class Pairs:
    """A row for each query spot and source spot that look alike."""

    spots: np.ndarray
    """The query spot's number."""
    sources: np.ndarray
    centres: np.ndarray
    levels: np.ndarray
    margins: np.ndarray
    """The log of how much nearer it is than the last match that the query spot kept."""


class _PairingTask:
    """Searches a partition, starting from the best matches that this process has seen."""

    def __init__(
        self, vectors: np.ndarray, axes: np.ndarray, radii: np.ndarray, options: AuditOptions
    ) -> None:
        self._vectors, self._axes, self._radii, self._options = vectors, axes, radii, options
        self._best: Matches | None = None

    @cached_property
    def _searcher(self) -> PointSearcher:
        return PointSearcher(self._vectors)

    def __call__(self, partition: Partition, advance: Advance) -> Matches:
        best = self._best or Matches.empty(len(self._vectors), self._options.k, self._radii)
        vectors, places, waiting = [], [], 0
        for image in partition.read():
            for spots in source_spots(luma(image.pixels()), self._options.max_side):
                vectors.append(spots.vectors @ self._axes)
                places.append(_places(spots, image))
                waiting += len(spots)
                if waiting >= _BATCH:
                    best = self._searcher.improve(best, np.vstack(vectors), np.hstack(places))
                    vectors, places, waiting = [], [], 0
            advance(image.width * image.height / 1e6)
        if waiting:
            best = self._searcher.improve(best, np.vstack(vectors), np.hstack(places))
        self._best = best
        return best


def _places(spots: Spots, image: ImageRecord) -> np.ndarray:
    rows, cols = spots.centres.astype(np.int64).T
    octaves = image.number << _LEVEL_BITS | spots.levels.astype(np.int64)
    return octaves << _PIXEL_BITS | rows * image.width + cols


def find_pairs(
    engine: Engine, selection: Selection, spots: Spots, options: AuditOptions, label: str
) -> Pairs:
    """Each spot's k nearest within its radius, whatever the engine and the partitions."""
    megapixels = selection.partitions(1)[0].megapixels
    rounds = min(1 + int(megapixels / engine.workers / _MEGAPIXELS_PER_PART), 16)
    partitions = selection.partitions(engine.workers * rounds)
    axes = search_axes(spots.vectors)
    vectors = spots.vectors @ axes
    order = search_order(vectors)
    vectors = vectors[order]
    detail = np.sqrt((1 - np.square(leading_coordinates(vectors)).sum(axis=1)).clip(0))
    task = _PairingTask(vectors, axes, _LEAST_RADIUS + _RADIUS_PER_DETAIL * detail, options)
    with track(label, megapixels, "MP") as advance:
        matches = engine.reduce(task, partitions, Matches.merge, advance)
    numbers, ranks = np.nonzero(matches.found)
    octaves, pixels = np.divmod(matches.places[numbers, ranks], 1 << _PIXEL_BITS)
    sources, levels = np.divmod(octaves, 1 << _LEVEL_BITS)
    centres = np.column_stack(np.divmod(pixels, selection.catalog["width"].to_numpy()[sources]))
    last = matches.thresholds[numbers]
    margins = np.log((last + 0.05) / (matches.distances[numbers, ranks] + 0.05))
    return Pairs(order[numbers], sources, centres.astype(np.float32) + 0.5, levels, margins)
