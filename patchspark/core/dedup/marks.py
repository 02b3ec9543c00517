"""Tells a stamp or a caption, which one picture has over the other, from a change in the scene.

A mark brings its own edges, so they are all in one picture; something that moved leaves edges in
both. And a mark is ink: flat, or thin and of a pure colour, or seen through.
"""

import numpy as np
from scipy import ndimage

from patchspark.core.dedup.content import solid
from patchspark.core.dedup.difference import Difference, spread_of
from patchspark.core.dedup.kernels.pixels import highest

_MOST_MARKED = 0.3
"""The largest share of a picture that marks may hide."""
_SPECK = 6
"""Fewer differing samples than this in one place are noise."""
_OPACITIES = (1.0, 0.8, 0.65, 0.5, 0.35, 0.2)


def marked_sides(difference: Difference) -> set[int] | None:
    """Which of the pictures, 0 and 1, bear marks. None if something else differs."""
    differs = difference.differs
    if (count := differs.sum()) < _SPECK:
        return set()
    area = difference.inside.sum()
    if count > _MOST_MARKED * area:
        return None
    reach = max(round(area**0.5 / 100), 1)
    labels, _ = ndimage.label(highest(differs, reach + 1))
    sizes, sides = np.bincount(labels[differs]), set()
    boxes = ndimage.find_objects(labels)
    for label in np.argsort(-sizes, kind="stable")[: (sizes >= _SPECK).sum()].tolist():
        # Beside a mark, the faint ends of its strokes and the ringing of its edges say nothing.
        if sides and sizes[label] < 0.04 * sizes.max():
            break
        box = boxes[label - 1]
        side = _marked_side(difference, box, differs[box] & (labels[box] == label), reach)
        if side is None:
            return None
        sides.add(side)
    return sides


def _marked_side(
    difference: Difference, box: tuple[slice, ...], mask: np.ndarray, reach: int
) -> int | None:
    lumas = np.ascontiguousarray(difference.matched[:, *box])
    # A mark's rim is where the difference itself changes.
    change = spread_of(lumas[0] - lumas[1], 1)
    rim = highest(mask, 1) & highest(~mask, 1) & difference.inside[box]
    rim &= change >= 0.5 * np.percentile(change[rim], 75) if rim.any() else False
    edges = [spread_of(luma, 1)[rim] for luma in lumas]
    if not rim.any():
        return None
    side = int(edges[1].sum() > edges[0].sum())
    if (edges[side] > edges[1 - side]).mean() < 0.75:
        return None
    over, under = lumas[side], lumas[1 - side]
    body = solid(mask, reach + 1)
    if body.sum() > 0.4 * mask.sum():
        return side if _is_flat(over, under, ~highest(~body, 1)) else None
    return side if _is_pure(difference.planes[side][:, *box], over - under, mask) else None


def _is_flat(over: np.ndarray, under: np.ndarray, body: np.ndarray) -> bool:
    """Whether much of a solid mark is of one colour, at some opacity."""
    return any(
        (spread_of(over - np.float32(1 - opacity) * under, 1)[body] <= 2.5).mean() > 0.3
        for opacity in _OPACITIES
    )


def _is_pure(planes: np.ndarray, change: np.ndarray, mask: np.ndarray) -> bool:
    """Whether thin strokes are white, black or vivid, or lighten all that they cross."""
    strongest = mask & (np.abs(change) >= np.percentile(np.abs(change[mask]), 70))
    luma, blue, red = planes[:, strongest]
    pure = (luma > 215) | (luma < 35) | (np.hypot(blue, red) > 45)
    return bool(pure.mean() > 0.6 or (change[mask] > 0).mean() > 0.9)
