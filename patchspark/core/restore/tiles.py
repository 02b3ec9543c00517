"""Restoring a large image piece by piece, so that working memory does not grow with it."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import numpy as np

from patchspark.core.restore.planes import Floats
from patchspark.engines.threads import ThreadsEngine
from patchspark.imaging.decode import to_float
from patchspark.imaging.layout import spans
from patchspark.progress import Advance


@dataclass(frozen=True)
class Tiling:
    """Lengths in input pixels. A tile is restored with a margin of context, then cut back."""

    side: int
    margin: int
    multiple: int = 1
    """Tiles start at multiples of this, so that their patch grids line up."""
    factor: int = 1


def in_tiles(
    restore: Callable[[Floats], Floats],
    samples: np.ndarray,
    tiling: Tiling,
    workers: int,
    advance: Advance,
) -> np.ndarray:
    """Restore (height, width, channels) samples; the result has their type, clipped to its range.

    The tiles depend on the image's size alone, so the result does not depend on `workers`.
    """
    height, width, channels = samples.shape
    factor = tiling.factor
    kind = np.float32 if samples.dtype.kind == "f" else samples.dtype
    result = np.empty((height * factor, width * factor, channels), kind)

    def restore_tile(tile: tuple[range, ...], advance: Advance) -> None:
        (top, bottom), (left, right) = ((span.start, span.stop) for span in tile)
        above, before = min(top, tiling.margin), min(left, tiling.margin)
        context = samples[
            top - above : bottom + tiling.margin, left - before : right + tiling.margin
        ]
        restored = restore(np.ascontiguousarray(to_float(context)))
        place = result[top * factor : bottom * factor, left * factor : right * factor]
        kept = restored[above * factor :, before * factor :][: place.shape[0], : place.shape[1]]
        kept = kept.clip(0, 1)
        place[...] = kept if kind == np.float32 else np.rint(kept * np.iinfo(samples.dtype).max)
        advance((bottom - top) * (right - left) / 1e6)

    tiles = list(product(*(spans(side, tiling.side, tiling.multiple) for side in (height, width))))
    ThreadsEngine(workers).map(restore_tile, tiles, advance)
    return result
