"""Query patches: where they are in their images, and their vectors, a block at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields
from functools import partial

import numpy as np

from patchspark.core.search.features import Feature
from patchspark.errors import InputError
from patchspark.imaging.inputs import Failures, InputImage
from patchspark.imaging.layout import Corners, grid
from patchspark.options.search import DEFAULT_SAMPLE, QueryOptions, SearchOptions

_BLOCK_BYTES = 40 << 20
"""The size of a block's vectors and top-k table together. A worker holds a few copies."""

_BYTES_PER_QUERY = 200
"""Its code, its working arrays and its position."""

NO_IMAGE = -1


@dataclass(frozen=True)
class QueryImage:
    """An input that is known to be readable, and the patches chosen from it."""

    input: InputImage
    height: int
    width: int
    channels: int
    """Of its feature."""
    rows: np.ndarray
    cols: np.ndarray


@dataclass(frozen=True)
class Queries:
    """One block of query patches. Every array has a row for each."""

    vectors: np.ndarray
    """float32, shape (queries, size * size * channels)."""
    excluded: np.ndarray
    """The number of a corpus image that the query leaves out, or NO_IMAGE."""
    images: np.ndarray
    """Which query image it comes from."""
    rows: np.ndarray
    cols: np.ndarray

    def __len__(self) -> int:
        return len(self.vectors)

    @classmethod
    def of_vectors(cls, vectors: np.ndarray, first: int = 0) -> "Queries":
        """Patches that come from no image. `images` numbers the patches, from `first`."""
        count = len(vectors)
        nowhere = np.zeros(count, np.int64)
        return cls(vectors, np.full(count, NO_IMAGE), first + np.arange(count), nowhere, nowhere)

    @classmethod
    def joined(cls, parts: Sequence["Queries"]) -> "Queries":
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))

    def take(self, indices: np.ndarray) -> "Queries":
        return Queries(*(getattr(self, field.name)[indices] for field in fields(self)))


def read_query(
    image: InputImage, options: SearchOptions, choose: Callable[[int, int], Corners]
) -> QueryImage:
    """Check that the image can be searched for, and `choose(height, width)` its patches."""
    feature, size = Feature.of(options), options.patch_size
    height, width, channels = feature.prepare(image.pixels(), image.label).shape
    if min(height, width) < size:
        raise InputError(
            f"{image.label} is {width}x{height}, smaller than the {size}x{size} patch:"
            " use a larger image or a smaller --patch-size"
        )
    try:
        rows, cols = choose(height, width)
    except InputError as error:
        raise InputError(f"{image.label} is {width}x{height}, so {error}") from None
    return QueryImage(image, height, width, 1 if feature.grey else channels, rows, cols)


def read_queries(
    inputs: Sequence[InputImage],
    options: SearchOptions,
    choose: Callable[[int, int], Corners],
    failures: Failures,
) -> list[QueryImage]:
    """Those of the inputs that can be searched for."""
    read = partial(read_query, options=options, choose=choose)
    return [image for _, image in failures.readable(inputs, read)]


def chosen_corners(
    patches: QueryOptions, options: SearchOptions, height: int, width: int
) -> Corners:
    """The patches that `patches` names, in reading order or as they were listed."""
    size = options.patch_size
    top, left, bottom, right = patches.region or (0, 0, height, width)
    rows = range(top, min(bottom, height) - size + 1, patches.stride or 1)
    cols = range(left, min(right, width) - size + 1, patches.stride or 1)
    if not rows or not cols:
        raise InputError(f"--region holds no {size}x{size} patch: give TOP,LEFT,BOTTOM,RIGHT")
    if patches.at:
        for row, col in patches.at:
            if row not in rows or col not in cols:
                raise InputError(
                    f"no {size}x{size} patch starts at {row},{col}: --at takes a row from"
                    f" {rows[0]} to {rows[-1]} and a column from {cols[0]} to {cols[-1]}"
                )
        listed = np.array(list(dict.fromkeys(map(tuple, patches.at))), np.int64)
        return listed[:, 0], listed[:, 1]
    if patches.stride:
        return grid(np.array(rows), np.array(cols))
    count = len(rows) * len(cols)
    random = np.random.default_rng(options.seed)
    picked = random.choice(count, min(patches.sample or DEFAULT_SAMPLE, count), replace=False)
    down, across = np.divmod(np.sort(picked), len(cols))
    return top + down, left + across


def block_size(dimensions: int, k: int) -> int:
    return max(1, _BLOCK_BYTES // (4 * dimensions + 16 * k + _BYTES_PER_QUERY))


def block_count(images: Sequence[QueryImage], options: SearchOptions, k: int) -> int:
    dimensions = options.patch_size**2 * images[0].channels
    return -(-patch_total(images) // block_size(dimensions, k))


def patch_total(images: Sequence[QueryImage]) -> int:
    return sum(len(image.rows) for image in images)


def query_blocks(
    images: Sequence[QueryImage], options: SearchOptions, k: int, excluded: Sequence[int]
) -> Iterator[Queries]:
    """All the images' patches, in order, in blocks of equal and bounded size."""
    feature, size = Feature.of(options), options.patch_size
    room = length = -(-patch_total(images) // block_count(images, options, k))
    pending: list[Queries] = []
    for number, image in enumerate(images):
        prepared = feature.prepare(image.input.pixels(), image.input.label)
        start = 0
        while start < len(image.rows):
            rows, cols = image.rows[start : start + room], image.cols[start : start + room]
            vectors = feature.vectors(feature.patches(prepared, rows, cols, size))
            own, origin = np.full(len(rows), excluded[number]), np.full(len(rows), number)
            pending.append(Queries(vectors, own, origin, rows, cols))
            start, room = start + len(rows), room - len(rows)
            if not room:
                yield Queries.joined(pending)
                pending, room = [], length
    if pending:
        yield Queries.joined(pending)
