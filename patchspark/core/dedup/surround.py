"""What a picture holds beyond the part that it shares with another.

The geometry of a crop is that of a photo in a frame, or in a collage. What tells them apart is the
border of the shared part: a scene runs on across it, while a frame or a neighbour meets it in a
seam. Beyond a seam, flat ground with some lettering is a frame, and anything else another picture.
"""

import enum
from dataclasses import dataclass

import numpy as np

from patchspark.core.dedup.content import ground_of, solid
from patchspark.core.keypoints.geometry import apply, compose, corners, inverse, pose
from patchspark.core.keypoints.sampling import Octaves, sample

_SIDE = 280
_BAND = 7
"""How many pixels on either side of a border are looked at."""


class _Border(enum.Enum):
    SCENE = enum.auto()
    BLANK = enum.auto()
    FAINT_SEAM = enum.auto()
    SEAM = enum.auto()


@dataclass(frozen=True)
class Surround:
    shared: float
    """The share of the picture's area that the other covers."""
    more: float = 0.0
    """The share of the scene that lies beyond the shared part."""
    framed: bool = False
    """Whether there are bars, blank corners or a window around the scene."""
    lettered: bool = False
    """Whether that frame holds a caption or other marks."""
    collage: bool = False
    """Whether there is another picture."""


def surround_of(picture: Octaves, other: Octaves, matrix: np.ndarray, graphic: bool) -> Surround:
    """`matrix` takes `picture` to `other`. Around a `graphic`, lettering is part of the scene."""
    step = max((picture.shape[0] * picture.shape[1]) ** 0.5 / _SIDE, 1.0)
    rows, cols = (max(int(length / step), 1) for length in picture.shape)
    grid = np.array([[step, 0, 0], [0, step, 0]])
    # Alignment is sure to about a pixel of the coarser picture.
    slack = 1.2 * max(1, step * pose(matrix).scale)
    ends = apply(matrix, corners(picture.box))
    if (ends >= -slack).all() and (ends <= np.add(other.shape, slack)).all():
        return Surround(1.0)
    beyond = _beyond_each_side(compose(matrix, grid), (rows, cols), other.shape, slack)
    outer = np.logical_or.reduce(beyond)
    if outer.mean() < 0.004:
        return Surround(1.0)
    luma = np.empty((rows, cols), np.float32)
    sample(picture, grid, luma)
    shared, reach = int((~outer).sum()), max(round(luma.size**0.5 / 40), 2)
    step, ground = max(step, 0.5 / pose(matrix).scale), ground_of(luma, outer)
    borders = {
        side: _border(picture, other.shape, matrix, side, step)
        for side in range(4)
        if beyond[side].any()
    }
    runs_on = any(border is _Border.SCENE for border in borders.values())
    cut = np.zeros_like(outer)
    for side, border in borders.items():
        is_picture = border is not _Border.SCENE and _is_picture(
            beyond[side] & ~ground, shared, reach
        )
        # A pasted picture ends on every side. If the scene runs on elsewhere, a faint seam is
        # more likely to be a horizon or a wall.
        if is_picture and (border is _Border.SEAM or not runs_on):
            return Surround(shared / luma.size, collage=True)
        if border in (_Border.SEAM, _Border.FAINT_SEAM) and not is_picture:
            cut |= beyond[side]
    scene = outer if graphic else outer & ~cut
    # Blank ground is no loss, but a picture that runs on into it is still the fuller one.
    more = (scene & ~ground).sum() + (0.05 if runs_on else 0) * scene.sum()
    lettered = bool((cut & ~ground).sum() > 0.005 * shared)
    return Surround(shared / luma.size, float(more / (more + shared)), bool(cut.any()), lettered)


def _is_picture(figure: np.ndarray, shared: int, reach: int) -> bool:
    """Whether what stands out from the ground is more than some lettering."""
    count = figure.sum()
    return bool(
        count > 0.6 * shared
        or (count > 0.03 * shared and solid(figure, reach).sum() > 0.03 * shared)
    )


def _beyond_each_side(
    grid: np.ndarray, shape: tuple[int, int], other: tuple[int, int], slack: float
) -> np.ndarray:
    """Masks of what lies above, below, left of and right of the other picture."""
    rows, cols = (np.arange(length, dtype=np.float32) + 0.5 for length in shape)
    masks = []
    for (down, across, start), length in zip(grid.tolist(), other, strict=True):
        places = (down * rows + start)[:, None] + across * cols
        masks += [places < -slack, places > length + slack]
    return np.stack(masks)


def _border(
    picture: Octaves, other: tuple[int, int], matrix: np.ndarray, side: int, step: float
) -> _Border:
    """How the picture crosses one side of the other."""
    axis, far = divmod(side, 2)
    back = inverse(matrix)
    outward = (1 if far else -1) * step / np.hypot(*back[:, axis])
    grid = np.zeros((2, 3))
    grid[axis] = outward, 0, far * other[axis] - _BAND * outward
    grid[1 - axis, 1] = step / np.hypot(*back[:, 1 - axis])
    strip = np.empty((2 * _BAND, max(int(other[1 - axis] / grid[1 - axis, 1]), 1)), np.float32)
    sample(picture, compose(back, grid), strip)
    strip = strip[:, np.isfinite(strip[: _BAND + 3]).all(axis=0)]
    if strip.shape[1] < 8:
        return _Border.BLANK
    ground = np.median(strip[_BAND + 2])
    if (np.abs(strip[_BAND + 2] - ground) <= 5).mean() > 0.93:
        is_cut = (np.abs(strip[_BAND - 3] - ground) > 10).mean() > 0.2
        return _Border.SEAM if is_cut else _Border.BLANK
    steps = np.log(np.abs(strip[2:] - strip[:-2]) + 2).mean(axis=1)
    beside = np.r_[steps[_BAND - 6 : _BAND - 4], steps[_BAND + 2 : _BAND + 4]]
    rise = steps[_BAND - 3 : _BAND + 1].max() - beside[np.isfinite(beside)].mean()
    return _Border.SEAM if rise > 1.5 else _Border.FAINT_SEAM if rise > 0.55 else _Border.SCENE
