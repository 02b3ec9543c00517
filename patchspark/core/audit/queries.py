"""The images under audit, from files, arrays or a second corpus, a block at a time."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from patchspark.core.audit.photo import Photo
from patchspark.core.audit.spots import DIMENSIONS, SIDE, Spots, query_spots
from patchspark.corpus.selection import Selection
from patchspark.corpus.table import select
from patchspark.errors import InputError
from patchspark.imaging.inputs import ImagesLike, InputImage, input_files, list_inputs
from patchspark.options.subset import Subset
from patchspark.storage.location import Location
from patchspark.storage.marks import LOG_FOLDER

_BLOCK_BYTES = 200_000_000
_BLOCK_PIXELS = 50_000_000
"""A block ends once it has this many pixels, or its spots and matches take this many bytes."""


@dataclass(frozen=True)
class Query:
    number: int
    image_id: str | None
    photo: Photo


@dataclass(frozen=True)
class Block:
    queries: list[Query]
    spots: Spots
    owners: np.ndarray
    """For each spot, its query's index in `queries`."""


class QuerySet(Protocol):
    labels: list[str]
    files: list[Location]

    def check(self) -> None:
        """Refuse an image that cannot be audited."""

    def read(self) -> Iterator[Query]: ...

    def pixels(self, number: int) -> np.ndarray: ...


class _Files:
    def __init__(self, inputs: list[InputImage]) -> None:
        self._inputs, self.files = inputs, input_files(inputs)
        self.labels = [image.label for image in inputs]

    def check(self) -> None:
        for image in self._inputs:
            height, width = image.picture().colour.shape[:2]
            if min(height, width) <= SIDE:
                raise InputError(
                    f"{image.label} is {width}x{height}, no larger than the {SIDE}x{SIDE} patch:"
                    " leave it out, or use a larger image"
                )

    def read(self) -> Iterator[Query]:
        for number, image in enumerate(self._inputs):
            yield Query(number, image.image_id(), Photo.of(image.pixels()))

    def pixels(self, number: int) -> np.ndarray:
        return self._inputs[number].pixels()


class _Stored:
    def __init__(self, selection: Selection) -> None:
        self._selection = selection
        self.labels: list[str] = selection.catalog["source"].to_pylist()
        self.files: list[Location] = []

    def check(self) -> None:
        """Every image of a corpus was decoded when it was added."""

    def read(self) -> Iterator[Query]:
        for image in self._selection.partitions(1)[0].read():
            yield Query(image.number, image.image_id, Photo.of(image.pixels()))

    def pixels(self, number: int) -> np.ndarray:
        return next(self._selection.partitions(1, np.array([number]))[0].read()).pixels()


def query_set(queries: ImagesLike) -> QuerySet:
    """The images of a corpus, if that is what `queries` names; else the files and arrays."""
    named = str | os.PathLike | Location
    given = [queries] if isinstance(queries, named | np.ndarray) else list(queries)
    paths = [Location.of(item) for item in given if not isinstance(item, np.ndarray)]
    corpora = [path for path in paths if path.is_folder() and (path / LOG_FOLDER).is_folder()]
    if not corpora:
        return _Files(list_inputs(given))
    if len(given) > 1:
        raise InputError(f"{corpora[0]} is a corpus, so it must be the only query: audit it alone")
    return _Stored(select(corpora[0], Subset()))


def blocks_of(queries: Iterable[Query], k: int) -> Iterator[Block]:
    waiting: list[tuple[Query, Spots]] = []
    spots = pixels = 0
    for query in queries:
        waiting.append((query, query_spots(query.photo.luma)))
        spots += len(waiting[-1][1])
        pixels += query.photo.luma.width * query.photo.luma.height
        if spots * (4 * DIMENSIONS + 16 * k) >= _BLOCK_BYTES or pixels >= _BLOCK_PIXELS:
            yield _emptied(waiting)
            spots = pixels = 0
    if waiting:
        yield _emptied(waiting)


def _emptied(waiting: list[tuple[Query, Spots]]) -> Block:
    queries, parts = zip(*waiting, strict=True)
    waiting.clear()
    owners = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
    return Block(list(queries), Spots.joined(list(parts)), owners)
