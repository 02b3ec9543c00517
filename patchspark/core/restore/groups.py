"""Refining a denoised image with groups of its own similar patches.

This is the second step of Lebrun, Buades and Morel's non-local Bayes (SIAM J. Imaging Sci. 2013):
a group's patches in the current estimate give a Gaussian, which Wiener-filters the noisy ones.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from patchspark.core.restore.matrices import LANES, aligned, multiply
from patchspark.core.restore.planes import Floats, Indices
from patchspark.imaging.canvas import Canvas
from patchspark.imaging.layout import covering
from patchspark.jit import allocating_kernel, inline
from patchspark.jit.simd import (
    Code,
    add_product,
    load,
    load_up_to,
    mask_at_most,
    operation,
    splat,
    store,
    transpose,
)

_WINDOW = 32  # candidates lie in a square of this many places around the reference
_LARGEST_GROUP = 64
_NOISY_SHARE = 0.2  # of a group's mean; the rest comes from the estimate
_CONDITION_LIMIT = 1e5  # what the solver can bear in single precision
_FAR = np.float32(1e30)


@dataclass(frozen=True)
class Grouping:
    """One round of grouping and filtering."""

    side: int
    step: int
    """Between the reference patches, each of which gathers a group."""
    size: int
    """Of a group: a multiple of 16, up to 64."""
    strength: float
    """A factor on the noise's variance."""
    enough: int
    """A reference is skipped if this many filtered patches lie within a pixel of it already."""


def refine(noisy: Floats, estimate: Floats, variance: Floats, grouping: Grouping) -> Floats:
    """Return a better estimate than `estimate` of a (height, width, channels) image.

    The noise is white, with the `variance` given at each pixel. The image must have room for a
    whole group: sides of 16 pixels will do.
    """
    height, width, _ = noisy.shape
    side = grouping.side
    # Vectors run past the end of a patch's row, so every array has room to spare on the right.
    spare = ((0, 0), (0, _WINDOW), (0, 0))
    noisy, guide = (np.ascontiguousarray(np.pad(p, spare), np.float32) for p in (noisy, estimate))
    canvas = Canvas(noisy.shape, side)
    _filter_groups(
        noisy,
        guide,
        np.ascontiguousarray(guide.transpose(2, 0, 1)),
        np.ascontiguousarray(grouping.strength * variance, np.float32),
        covering(height, side, grouping.step),
        covering(width, side, grouping.step),
        side,
        grouping.size,
        grouping.enough,
        canvas.total,
        canvas.corners,
    )
    return canvas.image()[:, :width]


@allocating_kernel
def _filter_groups(
    noisy: Floats,
    guide: Floats,
    planes: Floats,
    variance: Floats,
    rows: Indices,
    columns: Indices,
    side: int,
    size: int,
    enough: int,
    total: Floats,
    corners: Floats,
) -> None:
    """A group has fewer patches than a patch has values, so the system is solved between patches.

    With centred guides G and noisy patches Y, the result is Y G' (G G' + size * variance * I)^-1 G.
    """
    _, stride, channels = noisy.shape
    width = -(-(side * side * channels) // LANES) * LANES
    distances, members = np.empty(_WINDOW**2, np.float32), np.empty(size, np.intp)
    # Guides, then noisy patches, then one row into which the last of them may run.
    patches = aligned(2 * size + 1, width)
    turned, mean = aligned(width, size), np.empty(width, np.float32)
    products, mixing = aligned(2 * size, _LARGEST_GROUP), aligned(size, size)
    starts = np.empty(LANES, np.intp)
    distance_bits = distances.view(np.int32)
    patch_bits, turned_bits = patches.view(np.int32), turned.view(np.int32)
    for row in rows:
        for column in columns:
            near = corners[max(row - 1, 0) : row + 2, max(column - 1, 0) : column + 2].sum()
            on_edge = row in (0, rows[-1]) or column in (0, columns[-1])
            if near >= enough and not on_edge:
                continue
            top = max(min(row - _WINDOW // 2, rows[-1] + 1 - _WINDOW), 0)
            left = max(min(column - _WINDOW // 2, columns[-1] + 1 - _WINDOW), 0)
            _measure(planes, row, column, top, left, rows[-1], columns[-1], side, distances)
            _choose(distance_bits, members)
            for member in range(size):
                down, across = divmod(members[member], _WINDOW)
                members[member] = (top + down) * stride + left + across
            _gather(guide, members, side, patches[:size])
            _gather(noisy, members, side, patches[size:])
            _centre(patches, size, mean)
            for first in range(0, size, LANES):
                for place in range(0, width, LANES):
                    for lane in range(LANES):
                        starts[lane] = (first + lane) * width + place
                    transpose(patch_bits, starts, turned_bits, place * size + first, size)
            multiply(patches, turned, products, 2 * size, side * side * channels, size)
            _invert(products, size, size * variance[row + side // 2, column + side // 2])
            multiply(products[size:], products, mixing, size, size, size)
            multiply(mixing, patches, patches[size:], size, size, width)
            _paste(patches[size:], mean, members, side, total, corners)


@inline
def _measure(
    planes: Floats,
    row: int,
    column: int,
    top: int,
    left: int,
    last_row: int,
    last_column: int,
    side: int,
    distances: Floats,
) -> None:
    """The squared distance from a reference to each candidate, two rows of them at a time."""
    channels, height, stride = planes.shape
    rows = min(last_row + 1 - top, _WINDOW)
    for at in range(rows * _WINDOW, _WINDOW**2):
        distances[at] = _FAR
    for pair in range(0, rows, 2):
        down = min(pair, rows - 2)
        upper, lower = splat(np.float32(0), _WINDOW), splat(np.float32(0), _WINDOW)
        for channel in range(channels):
            for y in range(side):
                at = (channel * height + top + down + y) * stride + left
                for x in range(side):
                    value = planes[channel, np.uintp(row + y), np.uintp(column + x)]
                    first = load(planes, at + x, _WINDOW) - value
                    second = load(planes, at + x + stride, _WINDOW) - value
                    upper = add_product(upper, first, first)
                    lower = add_product(lower, second, second)
        store(distances, down * _WINDOW, upper)
        store(distances, (down + 1) * _WINDOW, lower)
    for across in range(last_column + 1 - left, _WINDOW):
        for down in range(rows):
            distances[down * _WINDOW + across] = _FAR
    # Among equal patches the reference itself must win, or its pixels might get no estimate.
    distances[(row - top) * _WINDOW + column - left] = -1


@operation(lambda mask: mask)
def _ones(code: Code, mask: Any) -> Any:
    return code.builder.ctpop(mask)


@inline
def _choose(bits: np.ndarray, members: Indices) -> None:
    """The places of the least distances, by bisection on the bits of their limit."""
    low, high = -1, 2**31 - 1
    while high - low > 1:
        middle, count = (low + high) // 2, 0
        for at in range(0, len(bits), 64):
            count += _ones(mask_at_most(load(bits, at, 64), middle))
        if count >= len(members):
            high = middle
        if count <= len(members):
            low = middle
    count = 0
    for tied in (False, True):  # Ties at the higher limit fill whatever room is left.
        for at in range(0, len(bits), 64):
            lanes = load(bits, at, 64)
            mask = mask_at_most(lanes, low) ^ (mask_at_most(lanes, high) if tied else 0)
            while mask and count < len(members):
                members[count] = at + _ones((mask & -mask) - 1)
                mask &= mask - 1
                count += 1


@inline
def _gather(image: Floats, members: Indices, side: int, patches: Floats) -> None:
    _, stride, channels = image.shape
    length = side * channels
    for member in range(len(members)):
        for y in range(side):
            source, target = (members[member] + y * stride) * channels, member * patches.shape[1]
            for x in range(0, length, LANES):
                store(patches, target + y * length + x, load_up_to(image, source + x, length - x))


@inline
def _centre(patches: Floats, size: int, mean: Floats) -> None:
    width = patches.shape[1]
    for place in range(0, width, LANES):
        guides, noisy = splat(np.float32(0), LANES), splat(np.float32(0), LANES)
        for at in range(place, size * width, width):
            guides += load(patches, at, LANES)
            noisy += load(patches, at + size * width, LANES)
        guides = guides / size
        blend = guides + (noisy / size - guides) * _NOISY_SHARE
        store(mean, place, blend)
        for at in range(place, size * width, width):
            store(patches, at, load(patches, at, LANES) - guides)
            store(patches, at + size * width, load(patches, at + size * width, LANES) - blend)


@inline
def _invert(matrix: Floats, size: int, ridge: float) -> None:
    """Turn a positive semi-definite A into (A + ridge I)^-1, by Gauss-Jordan without pivoting."""
    trace = np.float32(0)
    for row in range(size):
        trace += matrix[row, row]
    ridge = max(ridge, float(trace) / _CONDITION_LIMIT)
    # With pivots below 1, adding 1 to a reciprocal loses none of its digits.
    shrink = np.float32(1 / (trace + ridge))
    for row in range(size):
        matrix[row, row] += ridge
        store(matrix, row * _LARGEST_GROUP, _row(matrix, row) * shrink)
    for pivot in range(size):
        reciprocal = np.float32(1) / matrix[pivot, pivot]
        matrix[pivot, pivot] += 1
        scaled = _row(matrix, pivot) * -reciprocal
        for row in range(size):
            multiple = matrix[row, pivot]
            store(matrix, row * _LARGEST_GROUP, add_product(_row(matrix, row), scaled, multiple))
        store(matrix, pivot * _LARGEST_GROUP, 0 - scaled)
        matrix[pivot, pivot] = reciprocal
    for row in range(size):
        store(matrix, row * _LARGEST_GROUP, _row(matrix, row) * shrink)


@inline
def _row(matrix: Floats, row: int) -> Any:
    return load(matrix, row * _LARGEST_GROUP, _LARGEST_GROUP)


@inline
def _paste(
    patches: Floats, mean: Floats, members: Indices, side: int, total: Floats, corners: Floats
) -> None:
    _, stride, channels = total.shape
    length = side * channels
    for member in range(len(members)):
        corners[divmod(members[member], stride)] += 1
        for y in range(side):
            for x in range(0, length, LANES):
                at, place = (members[member] + y * stride) * channels + x, y * length + x
                values = load_up_to(patches, member * patches.shape[1] + place, length - x)
                values += load_up_to(mean, place, length - x)
                store(total, at, load(total, at, LANES) + values)
