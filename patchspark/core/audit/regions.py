"""A traced region, and regions as arrays for storing."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from patchspark.core.keypoints.geometry import bounds

OWN_IMAGE = -1
"""The source of a clone."""
SAME_REGION = 0.5
"""Two regions that share this much of the smaller count as one."""


class Region(NamedTuple):
    """A rectangle of a query that shows a rectangle of a source. Either may be turned."""

    query: int
    source: int
    outline: np.ndarray
    """Its four corners."""
    source_outline: np.ndarray
    scale: float = 1.0
    """Query pixels to one source pixel."""
    angle: float = 0.0
    flipped: bool = False
    score: float = 1.0
    identical: bool = False
    """Whether the two images have the same bytes."""
    common: bool = False
    """Whether it is common content, and so no finding."""

    def reversed(self, query: int, source: int) -> "Region":
        """As it is seen from its source, now `query`."""
        angle = self.angle if self.flipped else -self.angle
        ends = query, source, self.source_outline, self.outline
        return Region(*ends, 1 / self.scale, angle, self.flipped, self.score, common=self.common)


_STORED = np.dtype(
    [
        (name, float, (4, 2)) if kind is np.ndarray else (name, kind)
        for name, kind in Region.__annotations__.items()
    ]
)


def to_array(regions: Sequence[Region]) -> np.ndarray:
    return np.array([tuple(region) for region in regions], _STORED)


def from_array(array: np.ndarray) -> list[Region]:
    return [Region(*row) for row in array.tolist()]


def strongest_first(regions: Iterable[Region]) -> list[Region]:
    return sorted(regions, key=lambda r: (-r.score, r.query, r.source, r.outline.tolist()))


def overlap(outline: np.ndarray, other: np.ndarray) -> float:
    """Of the boxes around two outlines, the share of the smaller that lies in the larger."""
    first, second = bounds(outline), bounds(other)
    sides = np.minimum(first[1], second[1]) - np.maximum(first[0], second[0])
    smaller = min(np.prod(box[1] - box[0]) for box in (first, second))
    return float(sides.clip(0).prod() / smaller)
