"""Tells a stamp or a caption, which one picture has over the other, from a change in the scene.

A mark brings its own outline, so that is all in one picture; something that moved leaves an
outline in both. And a mark is ink: thin strokes, or flat colour at some opacity.
"""

import numpy as np
from scipy import ndimage

from patchspark.core.dedup.content import solid
from patchspark.core.dedup.difference import Difference
from patchspark.core.dedup.kernels.pixels import highest, spread_of
from patchspark.core.keypoints.blobs import blurred

_MOST_MARKED = 0.3
"""The largest share of a picture that marks may hide."""
_SPECK = 8
"""Fewer differing samples than this in one place are noise."""
_LEAST_LENGTH = 0.08
_OPACITIES = (1.0, 0.8, 0.65, 0.5, 0.35, 0.2)


def marked_sides(difference: Difference) -> set[int] | None:
    """Which of the pictures, 0 and 1, bear marks. None if something else differs."""
    differs, area = difference.differs, difference.inside.sum()
    if (count := differs.sum()) < _SPECK:
        return set()
    if count > _MOST_MARKED * area:
        return None
    reach = max(round(area**0.5 / 100), 1)
    labels, _ = ndimage.label(highest(differs, reach + 2))
    sizes, boxes = np.bincount(labels[differs]), ndimage.find_objects(labels)
    order, shares = np.argsort(-sizes, kind="stable"), dict.fromkeys((0, 1, None), 0.0)
    if sizes.max() < _SPECK:
        return set()
    # A bird, a passer-by or a blink is smaller than any stamp.
    if max(labels[boxes[order[0] - 1]].shape) - 2 * (reach + 2) < _LEAST_LENGTH * area**0.5:
        return None
    for label in order[: (sizes >= _SPECK).sum()].tolist():
        box = boxes[label - 1]
        shares[_marked_side(difference, box, labels[box] == label, reach)] += sizes[label] / count
        # Beside a clear mark, a faint letter or some ringing that cannot be placed says nothing.
        if shares[None] > 0.25:
            return None
        if sum(shares.values()) > 0.95:
            break
    return {side for side in (0, 1) if shares[side] > min(0.15, 150 / count)} or None


def _marked_side(
    difference: Difference, box: tuple[slice, ...], around: np.ndarray, reach: int
) -> int | None:
    planes, inside = difference.planes[:, :, *box].copy(), difference.inside[box]
    planes[:, 0] = difference.matched[:, *box]
    gaps, mask = (planes[0] - planes[1]) * inside, difference.differs[box] & around
    recoloured = (np.hypot(gaps[1], gaps[2]) > 25) & around
    side = _outlined_side(planes, gaps, mask | recoloured, inside)
    if side is None or _is_lettered(difference.planes[1 - side, 0][box], around):
        return None
    if solid(mask, 2 * reach + 1).sum() < 0.3 * mask.sum():
        return side
    body = ~highest(~solid(mask | recoloured, reach + 1), 1)
    return side if _is_flat(planes[side, 0], planes[1 - side, 0], body) else None


def _outlined_side(
    planes: np.ndarray, gaps: np.ndarray, mask: np.ndarray, inside: np.ndarray
) -> int | None:
    """The picture whose edges follow the outline of what differs, if only one's do."""
    if min(mask.shape) < 2:
        return None
    normals = np.stack(np.gradient(blurred(mask.astype(np.float32), 1.5))) * ~highest(~inside, 1)
    steps = np.einsum("dscyx,dyx->scyx", np.stack(np.gradient(planes, axis=(2, 3))), normals)
    first, second = np.einsum("scyx,cyx->s", steps, np.stack([blurred(g, 1.5) for g in gaps]))
    share = first / (first - second) if first > second else 0.5
    return 0 if share > 0.72 else 1 if share < 0.28 else None


def _is_lettered(under: np.ndarray, around: np.ndarray) -> bool:
    """Whether what a mark would hide is itself a bar of text."""
    contrast = spread_of(under, 1)[around]
    return bool((contrast <= 3).mean() > 0.25 and (contrast > 120).mean() > 0.08)


def _is_flat(over: np.ndarray, under: np.ndarray, body: np.ndarray) -> bool:
    """Whether much of a solid mark is of one colour, at some opacity."""
    rests = (over - np.float32(1 - opacity) * under for opacity in _OPACITIES)
    return any((spread_of(rest, 1)[body] <= 3).sum() > 0.3 * body.sum() for rest in rests)
