"""The tables of an audit: findings, common content, and pairs of images."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from PIL import Image, ImageDraw

from patchspark.core.audit.queries import Query
from patchspark.core.audit.regions import OWN_IMAGE, Region
from patchspark.core.keypoints.geometry import bounds
from patchspark.corpus.selection import Selection

_NAMES = [(name, pa.string()) for name in ("query_image", "image_id", "source")]
_SIDES = ("top", "left", "bottom", "right")
_REGIONS = pa.schema(
    [
        *_NAMES,
        *((prefix + side, pa.int32()) for prefix in ("", "source_") for side in _SIDES),
        ("scale", pa.float64()),
        ("flipped", pa.bool_()),
        ("score", pa.float64()),
        ("identical", pa.bool_()),
        ("angle", pa.float64()),
        ("clone", pa.bool_()),
    ]
)
_PAIRS = pa.schema(
    [
        *_NAMES,
        ("regions", pa.int32()),
        *((name, pa.float64()) for name in ("score", "query_share", "source_share")),
        ("identical", pa.bool_()),
        ("clone", pa.bool_()),
    ]
)
_RASTER = 256


class Source(NamedTuple):
    image_id: str | None
    name: str
    shape: tuple[int, int]


@dataclass(frozen=True)
class Tables:
    """Names the images of regions, which come strongest first."""

    labels: Sequence[str]
    queries: Mapping[int, Query]
    selection: Selection | None

    def source(self, region: Region) -> Source:
        if region.source == OWN_IMAGE or not self.selection:
            query = self.queries[region.query]
            return Source(query.image_id, self.labels[region.query], query.shape)
        columns = ("image_id", "source", "height", "width")
        image_id, name, *shape = (self.selection.catalog[c][region.source].as_py() for c in columns)
        return Source(image_id, name, tuple(shape))

    def regions(self, regions: Iterable[Region]) -> pa.Table:
        def row(region: Region) -> tuple[Any, ...]:
            source = self.source(region)
            return (
                self.labels[region.query],
                *source[:2],
                *box_around(region.outline, self.queries[region.query].shape),
                *box_around(region.source_outline, source.shape),
                *(region.scale, region.flipped, region.score, region.identical),
                round(region.angle, 1) + 0.0,  # The sum drops the sign of a zero.
                region.source == OWN_IMAGE,
            )

        return _table(map(row, regions), _REGIONS)

    def pairs(self, findings: Iterable[Region]) -> pa.Table:
        by_pair = defaultdict(list)
        for region in findings:
            by_pair[region.query, region.source].append(region)

        def row(regions: list[Region]) -> tuple[Any, ...]:
            best, source = regions[0], self.source(regions[0])
            return (
                self.labels[best.query],
                *source[:2],
                *(len(regions), best.score),
                _covered([region.outline for region in regions], self.queries[best.query].shape),
                _covered([region.source_outline for region in regions], source.shape),
                *(best.identical, best.source == OWN_IMAGE),
            )

        return _table(map(row, by_pair.values()), _PAIRS)


def box_around(outline: np.ndarray, shape: Sequence[int]) -> list[int]:
    """Top, left, bottom and right, in whole pixels within the image."""
    return np.rint(bounds(outline)).clip(0, shape).astype(int).ravel().tolist()


def _covered(outlines: list[np.ndarray], shape: tuple[int, int]) -> float:
    """The share of an image that lies in any of the outlines."""
    mask = Image.new("1", (_RASTER, _RASTER))
    for outline in outlines:
        points = outline / shape * _RASTER
        points -= np.sign(points - points.mean(axis=0)) / 2  # Pillow fills a polygon's border too.
        ImageDraw.Draw(mask).polygon(points[:, ::-1].ravel().tolist(), 1)
    return float(np.asarray(mask).mean())


def _table(rows: Iterable[tuple[Any, ...]], schema: pa.Schema) -> pa.Table:
    return pa.Table.from_pylist([dict(zip(schema.names, row, strict=True)) for row in rows], schema)
