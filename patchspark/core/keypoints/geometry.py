"""Transforms between two pictures, and their fit to matched keypoints.

A point is (down, across), in pixels from a picture's top-left corner. A transform is a 2x3 matrix
that takes (down, across, 1) in the first picture to a point of the second.
"""

import math
from typing import NamedTuple

import numpy as np

from patchspark.jit import inline, kernel

_MOST_TRIALS = 300
_MOST_SQUASH = 4.0
"""The largest ratio between the scales along two axes."""


class Consensus(NamedTuple):
    matrix: np.ndarray
    inliers: np.ndarray
    """For each match, whether the transform explains it."""


class Pose(NamedTuple):
    """The second picture is the first, mirrored left to right if flipped, then turned."""

    scale: float
    angle: float
    """In degrees counter-clockwise, from -180 to 180."""
    flipped: bool


def apply(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    return points @ matrix[:, :2].T + matrix[:, 2]


def compose(outer: np.ndarray, inner: np.ndarray) -> np.ndarray:
    """The transform that applies `inner`, then `outer`."""
    matrix = outer[:, :2] @ inner
    matrix[:, 2] += outer[:, 2]
    return matrix


def inverse(matrix: np.ndarray) -> np.ndarray:
    (a, b, down), (c, d, across) = matrix.tolist()
    adjugate = [[d, -b, b * across - d * down], [-c, a, c * down - a * across]]
    return np.array(adjugate) / (a * d - b * c)


def stretch(shape: tuple[int, ...], other: tuple[int, ...]) -> np.ndarray:
    """The transform that lays a whole picture over another whole picture."""
    return np.array([[other[0] / shape[0], 0, 0], [0, other[1] / shape[1], 0]])


def pose(matrix: np.ndarray) -> Pose:
    (a, b, _), (c, d, _) = matrix.tolist()
    determinant = a * d - b * c
    if determinant < 0:
        b, d = -b, -d
    return Pose(abs(determinant) ** 0.5, math.degrees(math.atan2(c - b, a + d)), determinant < 0)


def corners(box: np.ndarray) -> np.ndarray:
    """Of [[top, left], [bottom, right]], clockwise from the top left."""
    (top, left), (bottom, right) = box.tolist()
    return np.array([(top, left), (top, right), (bottom, right), (bottom, left)], float)


def bounds(points: np.ndarray) -> np.ndarray:
    """The box around some points."""
    return np.array([points.min(axis=0), points.max(axis=0)])


def implied(
    first: tuple[np.ndarray, np.ndarray, np.ndarray],
    second: tuple[np.ndarray, np.ndarray, np.ndarray],
    flipped: np.ndarray,
) -> np.ndarray:
    """The transform that each match implies by itself, shape (n, 2, 3).

    Each side gives its keypoints' centres, scales and angles. An angle `a` is the direction
    (sin a, cos a).
    """
    sign = np.where(flipped, -1.0, 1.0)
    turn, scale = second[2] - sign * first[2], second[1] / first[1]
    sine, cosine = scale * np.sin(turn), scale * np.cos(turn)
    matrices = np.empty((len(sign), 2, 3))
    matrices[:, 0, 0], matrices[:, 0, 1] = sign * cosine, sine
    matrices[:, 1, 0], matrices[:, 1, 1] = -sign * sine, cosine
    matrices[:, :, 2] = second[0] - np.einsum("nij,nj->ni", matrices[:, :, :2], first[0])
    return matrices


def fit(
    first: np.ndarray,
    second: np.ndarray,
    tolerance: float,
    *,
    flipped: bool | None = None,
    squash: bool = False,
) -> Consensus | None:
    """The transform that takes the most points of `first` to their partners in `second`.

    It is a similarity, from two matches or more. With `squash` it is affine, if that explains at
    least two more. `tolerance` is in the second picture's pixels, and `flipped` is whether the
    transform mirrors, if that is known. The trials are fixed, and favour no part of the list.
    """
    points = np.concatenate([first, second], axis=1, dtype=np.float64)
    matrix, inliers = np.empty((2, 3)), np.empty(len(points), bool)
    hand = 0 if flipped is None else -1 if flipped else 1
    found = _consensus(points, float(tolerance), hand, squash, np.empty((2, 3)), matrix, inliers)
    return Consensus(matrix, inliers) if found else None


@kernel
def _consensus(
    points: np.ndarray,
    tolerance: float,
    hand: int,
    squash: bool,
    trial: np.ndarray,
    best: np.ndarray,
    inliers: np.ndarray,
) -> bool:
    """Fit to small samples, keep the one that most matches follow, and fit again to those."""
    count, most, best_kind, state = len(points), 0.0, 0, 1
    for kind in (1, -1, 0):  # A similarity, a mirrored one, and any affine transform.
        size = 2 if kind else 3
        if count < size or kind * hand < 0 or not (kind or squash):
            continue
        for _ in range(min(_MOST_TRIALS, 2 * (count - 1) ** size)):
            inliers[:] = False
            for _ in range(size):
                state = state * 48271 % 2147483647
                pick = state % count
                while inliers[pick]:
                    pick = (pick + 1) % count
                inliers[pick] = True
            if _least_squares(points, inliers, kind, hand, trial):
                support = _mark_inliers(points, trial, tolerance, inliers) - (0 if kind else 1.5)
                if support > most:
                    most, best_kind = support, kind
                    for cell in range(6):
                        best.flat[cell] = trial.flat[cell]
                if most > 0.8 * count:
                    break
    for _ in range(3 if most else 0):
        _mark_inliers(points, best, tolerance, inliers)
        _least_squares(points, inliers, best_kind, hand, best)
    return most > 0


@inline
def _mark_inliers(
    points: np.ndarray, matrix: np.ndarray, tolerance: float, inliers: np.ndarray
) -> int:
    count = 0
    for i in range(len(points)):
        missed = 0.0
        for axis in range(2):
            moved = matrix[axis, 0] * points[i, 0] + matrix[axis, 1] * points[i, 1]
            missed += (moved + matrix[axis, 2] - points[i, 2 + axis]) ** 2
        inliers[i] = missed <= tolerance**2
        count += inliers[i]
    return count


@inline
def _least_squares(
    points: np.ndarray, chosen: np.ndarray, kind: int, hand: int, matrix: np.ndarray
) -> bool:
    """Fit `matrix` to the chosen matches. It is left alone if they fix no sensible transform."""
    n = y = x = v = u = yy = yx = xx = vy = vx = uy = ux = 0.0
    for i in range(len(points)):
        if chosen[i]:
            p, q, r, s = points[i, 0], points[i, 1], points[i, 2], points[i, 3]
            n, y, x, v, u = n + 1, y + p, x + q, v + r, u + s
            yy, yx, xx = yy + p * p, yx + p * q, xx + q * q
            vy, vx, uy, ux = vy + r * p, vx + r * q, uy + s * p, ux + s * q
    yy, yx, xx = yy - y * y / n, yx - y * x / n, xx - x * x / n
    vy, vx, uy, ux = vy - v * y / n, vx - v * x / n, uy - u * y / n, ux - u * x / n
    spread = yy + xx if kind else yy * xx - yx * yx
    if not spread > (1 if kind else 1e-3 * (yy + xx) ** 2):
        return False
    if kind:
        d, b = (ux + kind * vy) / spread, (vx - kind * uy) / spread
        a, c = kind * d, -kind * b
    else:
        a, b = (vy * xx - vx * yx) / spread, (vx * yy - vy * yx) / spread
        c, d = (uy * xx - ux * yx) / spread, (ux * yy - uy * yx) / spread
    determinant, energy = a * d - b * c, a * a + b * b + c * c + d * d
    squashed = energy > abs(determinant) * (_MOST_SQUASH + 1 / _MOST_SQUASH)
    if abs(determinant) < 1e-6 or determinant * hand < 0 or squashed:
        return False
    matrix[0, 0], matrix[0, 1], matrix[0, 2] = a, b, (v - a * y - b * x) / n
    matrix[1, 0], matrix[1, 1], matrix[1, 2] = c, d, (u - c * y - d * x) / n
    return True
