"""Cuts an image into tiles of patches, so that memory does not grow with the image."""

from collections.abc import Iterator

import numpy as np

from patchspark.core.search.features import Feature
from patchspark.core.search.kernels.distance import Tile
from patchspark.core.search.kernels.topk import SIDE_BITS
from patchspark.core.search.matches import to_place
from patchspark.imaging.layout import spans
from patchspark.jit.system import round_up
from patchspark.options.search import SearchOptions

TILE_SIDE = 640


def tiles_of(
    prepared: np.ndarray, number: int, feature: Feature, options: SearchOptions
) -> Iterator[Tile]:
    """Tiles that hold each patch of image `number` exactly once."""
    size = options.patch_size
    for rows in spans(prepared.shape[0] - size + 1, TILE_SIDE):
        for cols in spans(prepared.shape[1] - size + 1, TILE_SIDE, multiple=64):
            planes = feature.window(
                prepared, *(range(span.start, span.stop + size - 1) for span in (rows, cols))
            )
            yield Tile(
                planes,
                size,
                len(rows),
                len(cols),
                round_up(len(cols), 64),
                int(to_place(number, rows.start, cols.start)),
                feature.floor(size * size * planes.shape[2]),
                options.metric == "l1",
            )


def strip(tile: Tile, start: int, stop: int) -> Tile:
    """Some rows of patches, as a tile."""
    stop = min(stop, tile.rows)
    return tile._replace(
        planes=tile.planes[start : stop + tile.size - 1],
        rows=stop - start,
        origin=tile.origin + (start << SIDE_BITS),
    )
