"""Measures how content has shifted between two aligned pictures.

Two exposures of one scene differ by parallax and sway, however still it was. A copy has neither:
any shift in it is a slight error of alignment, which one affine transform explains.
"""

from dataclasses import dataclass

import numpy as np

from patchspark.core.dedup.difference import Difference
from patchspark.core.dedup.kernels.pixels import block_equations

_MOVED = 0.5
"""In pixels of the grid."""


@dataclass(frozen=True)
class Motion:
    correction: np.ndarray
    """The transform of the first picture's pixels that takes up the common part of the shifts."""
    misaligned: float
    """The most that it moves a block, in pixels of the grid."""
    moved: float
    """The share of the textured blocks that have shifted even so."""


def motion_of(difference: Difference) -> Motion:
    first, second = difference.matched
    blocks = block_equations(first, second, difference.alike)
    if len(blocks) < 6:
        return Motion(np.eye(2, 3), 0.0, 0.0)
    firmness, pulls = blocks[:, 2:6].reshape(-1, 2, 2), blocks[:, 6:]
    shifts = np.linalg.solve(firmness, pulls[..., None])[..., 0]
    middle, unit = np.divide(difference.inside.shape, 2), max(difference.inside.shape) / 2
    places = np.column_stack([(blocks[:, :2] - middle) / unit, np.ones(len(blocks))])
    lefts = np.einsum("nab,ni,nj->naibj", firmness, places, places).reshape(-1, 36)
    rights = np.einsum("na,ni->nai", pulls, places).reshape(-1, 6)
    trust = np.ones(len(blocks))
    for _ in range(3):
        left = (trust @ lefts).reshape(6, 6) + 0.05 * np.eye(6)
        field = np.linalg.solve(left, trust @ rights).reshape(2, 3)
        common = places @ field.T
        # A shift counts only along directions in which its block has edges.
        rest = np.sqrt(np.einsum("na,nab,nb->n", shifts - common, firmness, shifts - common))
        trust = 1 / (1 + (rest / 0.25) ** 2)
    (corner, end), steps = difference.box, np.diff(difference.box, axis=0)[0] / (2 * middle)
    linear = steps[:, None] * field[:, :2] / (unit * steps)
    start = steps * field[:, 2] - linear @ (corner + end) / 2
    return Motion(
        np.column_stack([np.eye(2) + linear, start]),
        float(np.abs(common).max()),
        float((rest > _MOVED * (1.2 if difference.toned else 1)).sum() / max(len(blocks), 30)),
    )
