"""The images under audit, from files, arrays or a second corpus, and what each one asks."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.ndimage import binary_erosion, binary_fill_holes

from patchspark.core.audit.photo import Photo, on_black
from patchspark.core.keypoints.geometry import bounds
from patchspark.core.keypoints.overlay import Box, clipped
from patchspark.corpus.reader import ImageRecord
from patchspark.corpus.selection import Selection
from patchspark.corpus.table import select
from patchspark.errors import InputError
from patchspark.imaging.decode import Picture, read_picture
from patchspark.imaging.encode import to_uint8
from patchspark.imaging.header import UnreadableImageError
from patchspark.imaging.inputs import Failures, ImagesLike, InputImage, input_files, list_inputs
from patchspark.options.subset import Subset
from patchspark.storage.location import Location
from patchspark.storage.output import LOG_FOLDER

_LEAST_CLEAR = 0.01
"""A picture with a smaller share of transparent pixels is not a mask."""
_ONE_COLOUR = 6.0
"""The most that the levels of a shape of one colour deviate."""
_WHITE, _SOLID = 240, 0.3


@dataclass(frozen=True)
class View:
    """A picture that is searched for: a whole query, its region, or its shape on one ground."""

    query: int
    photo: Photo
    origin: np.ndarray
    """Where its top-left corner lies in the query."""
    box: Box
    """Its part that is not a margin."""
    asks: bool
    """Whether it is one thing, which is a finding wherever it is, however common."""
    is_first: bool = True
    """Of its query's views."""
    is_on_white: bool = False
    """Whether it is one solid thing on white, which may be a logo."""


class Query(NamedTuple):
    number: int
    image_id: str | None
    """The id that its bytes have in a corpus. An array has none."""
    digest: str
    shape: tuple[int, int]
    box: Box
    """The part that is asked about."""
    is_in_corpus: bool
    """Whether it is itself one of the searched images, and not merely a twin of one."""


@dataclass(frozen=True, eq=False)
class _StoredImage(InputImage):
    record: ImageRecord

    def picture(self) -> Picture:
        try:
            return read_picture(self.record.content)
        except UnreadableImageError as error:
            raise InputError(f"cannot read {self.label}: {error}") from None

    def image_id(self) -> str:
        return self.record.image_id


class QuerySet:
    """The images of a corpus, if that is what `queries` names; else the files and arrays."""

    def __init__(self, queries: ImagesLike) -> None:
        named = str | os.PathLike | Location
        given: list[Any] = (
            list(queries) if isinstance(queries, list | tuple | Iterator) else [queries]
        )
        paths = [Location.of(item) for item in given if isinstance(item, named)]
        corpora = [path for path in paths if path.is_folder() and (path / LOG_FOLDER).is_folder()]
        if corpora and len(given) > 1:
            raise InputError(
                f"{corpora[0]} is a corpus, so it must be the only query: audit it alone"
            )
        self._stored: Selection | None = select(corpora[0], Subset()) if corpora else None
        self._inputs = [] if corpora else list_inputs(given)
        self.files, self.failures = input_files(self._inputs), Failures()
        self.labels: list[str] = (
            self._stored.catalog["source"].to_pylist()
            if self._stored
            else [image.label for image in self._inputs]
        )

    def read(
        self, corpus: Location | None, region: Sequence[int] | None
    ) -> Iterator[tuple[Query, list[View]]]:
        """Each query that can be read. The others are listed in `failures`."""
        numbers = {id(image): number for number, image in enumerate(self._inputs)}
        inside = None if corpus is None else f"{corpus.real()}/"

        def read(image: InputImage) -> tuple[Query, list[View]]:
            number = image.record.number if isinstance(image, _StoredImage) else numbers[id(image)]
            picture, image_id = image.picture(), image.image_id()
            shape = len(picture.colour), picture.colour.shape[1]
            whole = np.array([(0, 0), shape])
            box = clipped(np.reshape(region, (2, 2)), whole) if region else whole
            if (box[0] == box[1]).any():
                raise InputError(
                    f"--region lies outside {image.label}, which is {shape[1]}x{shape[0]}"
                )
            origin = image.origin
            if isinstance(origin, np.ndarray):
                digest, is_in = hashlib.sha256(f"{origin.shape}".encode() + origin.tobytes()), False
            else:
                is_in = inside is not None and f"{origin.real()}/".startswith(inside)
            query = Query(number, image_id, image_id or digest.hexdigest(), shape, box, is_in)
            return query, _views(number, picture, box, asks=bool(region))

        for _, found in self.failures.readable(self._images(), read):
            yield found

    def picture(self, number: int) -> Picture:
        if self._stored:
            return next(iter(self._images(np.array([number])))).picture()
        return self._inputs[number].picture()

    def _images(self, numbers: np.ndarray | None = None) -> Iterable[InputImage]:
        if not (stored := self._stored):
            return self._inputs
        records = stored.partitions(1, numbers)[0].read()
        return (_StoredImage(r.source, r.source, stored.corpus, r) for r in records)


def _views(number: int, picture: Picture, box: Box, asks: bool) -> list[View]:
    part = slice(*box[:, 0]), slice(*box[:, 1])
    alpha = None if picture.alpha is None else to_uint8(picture.alpha[part])
    picture = replace(picture, colour=picture.colour[part], alpha=alpha)
    if alpha is None or not alpha.any() or (alpha < 250).mean() < _LEAST_CLEAR:
        pixels = to_uint8(picture.on_white())
        view = View(number, Photo.of(pixels), box[0], box - box[0], asks)
        if (cut_out := _cut_out(view.photo.luma.luma)) is None:
            return [view]
        view = replace(view, is_on_white=True)
        return [view, replace(view, photo=Photo.of(pixels * cut_out[..., None]), is_first=False)]
    # Keypoints keep away from a picture's edges, so the shape gets a margin.
    lines = [np.flatnonzero(alpha.any(axis=axis))[[0, -1]] for axis in (1, 0)]
    shape = bounds(np.transpose(lines)) + np.array([[0], [1]])
    part, margin = (slice(*shape[:, 0]), slice(*shape[:, 1])), min(shape[1] - shape[0]) // 6 + 4
    alpha = np.pad(alpha[part], margin)
    colour = np.pad(to_uint8(picture.colour[part]), ((margin,), (margin,), (0,)))
    if colour[alpha > alpha.max() // 2].std(axis=0).max() < _ONE_COLOUR:
        mask = np.dstack([alpha] * 3)
        grounds = [255 - mask, mask]  # Only its shape tells, and it may be printed in any ink.
    else:
        picture = replace(picture, colour=colour, alpha=alpha)
        grounds = [picture.on_white(), on_black(picture)]
    origin, inner = box[0] + shape[0] - margin, shape - shape[0] + margin
    return [
        View(number, Photo.of(pixels), origin, inner, asks=True, is_first=pixels is grounds[0])
        for pixels in grounds
    ]


def _cut_out(luma: np.ndarray) -> np.ndarray | None:
    """The mask of a solid thing on white, such as a logo, which may be stamped on darker ground."""
    rim = np.concatenate([luma[0], luma[-1], luma[:, 0], luma[:, -1]])
    if (rim >= _WHITE).mean() < 0.7 or not (ink := luma < _WHITE).any():
        return None
    if ink.sum() < _SOLID * ink.any(axis=0).sum() * ink.any(axis=1).sum():
        return None
    return binary_erosion(binary_fill_holes(ink))
