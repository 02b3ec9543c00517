"""Gives a task the pixels of the pictures that it compares, holding few at a time."""

from dataclasses import replace
from functools import lru_cache, partial

import numpy as np

from patchspark.core.dedup.pictures import Places
from patchspark.core.dedup.rendition import Rendition
from patchspark.core.dedup.verdict import Likeness, likeness_of
from patchspark.corpus.columns import numbers_in, take_rows
from patchspark.corpus.reader import ImageRecord, Partition
from patchspark.imaging.header import UnreadableImageError

_HELD_MEGAPIXELS = 150
_HELD_VIEWS = 8


class Shelf:
    def __init__(self, places: Places) -> None:
        self._held: dict[int, ImageRecord] = {}
        self._places: dict[int, tuple[Partition, int]] = {}
        for offset, partition in places:
            if partition.megapixels <= _HELD_MEGAPIXELS:  # One read in storage order is cheapest.
                self._held |= {offset + image.number: image for image in partition.read()}
            for row, number in enumerate(numbers_in(partition.entries["number"]).tolist()):
                self._places[offset + number] = partition, row
        # The cache does not refer to the shelf, so that both are freed as soon as a task ends.
        self._view = lru_cache(_HELD_VIEWS)(partial(_view, self._held, self._places))

    def compare(self, first: int, second: int, matrix: np.ndarray) -> Likeness | None:
        """From a rough transform between the pictures of these numbers."""
        try:
            found = likeness_of(partial(self._view, first), partial(self._view, second), matrix)
        except UnreadableImageError:
            return None
        return found if isinstance(found, Likeness) else None


def _view(
    held: dict[int, ImageRecord], places: dict[int, tuple[Partition, int]], number: int, side: int
) -> Rendition:
    if number in held:
        return Rendition.of(held[number], side)
    partition, row = places[number]
    (image,) = replace(partition, entries=take_rows(partition.entries, np.array([row]))).read()
    return Rendition.of(image, side)
