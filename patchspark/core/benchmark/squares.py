"""Corpus images resized to one square as they are read, so that every search sees them so."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from patchspark.corpus.reader import ImageRecord, Partition
from patchspark.corpus.selection import Selection
from patchspark.imaging.resize import resize


def squared(selection: Selection, side: int) -> Selection:
    catalog = selection.catalog
    for name in ("width", "height"):
        sides = pa.repeat(side, len(selection))
        catalog = catalog.set_column(catalog.schema.get_field_index(name), name, sides)
    return _ResizedSelection(selection.corpus, selection.version, catalog)


def resized(image: ImageRecord, height: int, width: int) -> ImageRecord:
    return replace(_ResizedRecord(**vars(image)), height=height, width=width)


class _ResizedRecord(ImageRecord):
    def pixels(self) -> np.ndarray:
        return resize(super().pixels(), self.height, self.width)


class _ResizedPartition(Partition):
    def read(self) -> Iterator[ImageRecord]:
        return (resized(image, image.height, image.width) for image in super().read())


class _ResizedSelection(Selection):
    def partitions(self, count: int, numbers: np.ndarray | None = None) -> list[Partition]:
        return [_ResizedPartition(**vars(part)) for part in super().partitions(count, numbers)]
