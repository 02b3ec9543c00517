"""Describes each picture once: an outline of the whole, and its firmest keypoints."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image

from patchspark.core.dedup.outlines import outline_of
from patchspark.core.keypoints.describe import DIMENSIONS, Detection, describe
from patchspark.corpus.reader import ImageRecord
from patchspark.imaging.decode import decode_luma
from patchspark.scan.fold import Fold

METHOD = 1
"""Descriptions of different methods do not match. Raise it with any change to what they hold."""

KEYPOINT = np.dtype([("pose", "<f2", 4), ("vector", "i1", DIMENSIONS)])
"""The pose is down, across and size, as shares of the picture's longer side, and the angle. The
size is negative if the keypoint is flipped."""

MOST_KEYPOINTS = 128
_DETECTION = Detection(
    steps=3, least=0.25, radius=8.0, across_scales=True, cell=8, most=MOST_KEYPOINTS
)
_LEAST_SIDE, _MOST_PIXELS = 200, 60_000

Described = dict[int, tuple[bytes, bytes]]


class Describe(Fold[Described]):
    """Each picture's outline and keypoints, by its number."""

    def empty(self) -> Described:
        return {}

    def add(self, described: Described, image: ImageRecord) -> Described:
        described[image.number] = description_of(image)
        return described

    @staticmethod
    def merge(first: Described, second: Described) -> Described:
        first.update(second)
        return first

    def seconds_per_pixel(self) -> float:
        return 1e-8

    def identity(self) -> Sequence[Any]:
        return ["dedup", METHOD]

    def to_arrays(self, described: Described) -> Mapping[str, Any]:
        parts = [part for pair in described.values() for part in pair]
        return {
            "numbers": np.fromiter(described, np.int64),
            "ends": np.cumsum([0, *map(len, parts)]),
            "bytes": np.frombuffer(b"".join(parts), np.uint8),
        }

    def from_arrays(self, arrays: Mapping[str, np.ndarray]) -> Described:
        parts = [part.tobytes() for part in np.split(arrays["bytes"], arrays["ends"])[1:-1]]
        pairs = zip(parts[::2], parts[1::2], strict=True)
        return dict(zip(arrays["numbers"].tolist(), pairs, strict=True))


def description_of(image: ImageRecord) -> tuple[bytes, bytes]:
    # A long strip is reduced less, so that its shorter side still holds keypoints.
    length = max(image.width / image.height, image.height / image.width)
    luma = decode_luma(image.content, round(_LEAST_SIDE * max(length / 2, 1) ** 0.5))
    grey = Image.fromarray(luma.pixels)
    if (shrink := (_MOST_PIXELS / luma.pixels.size) ** 0.5) < 0.9:
        size = max(round(grey.width * shrink), 1), max(round(grey.height * shrink), 1)
        grey = grey.resize(size, Image.Resampling.BICUBIC)
    found = describe(np.asarray(grey), _DETECTION)
    unit = np.divide(luma.pixels.shape, grey.size[::-1]) * luma.reduction
    unit /= max(luma.width, luma.height)
    keypoints = np.empty(len(found), KEYPOINT)
    sizes = np.where(found.flipped, -found.sizes, found.sizes) * unit.mean()
    keypoints["pose"] = np.column_stack([found.centres * unit, sizes, found.angles])
    keypoints["vector"] = found.vectors
    return outline_of(grey).tobytes(), keypoints.tobytes()
