"""Turns every patch of a tile into a code: a few int16 coordinates that bound its distances.

The basis is separable, so projecting is a filter along the rows and another down the columns, and
the matrix of all patches is never built. docs/exact-search.md describes the layout of a code.
"""

from typing import Any, NamedTuple

import numpy as np

from patchspark.core.search.kernels.distance import Tile
from patchspark.core.search.kernels.planar import gains, split_channels
from patchspark.jit import inline, kernel, simd
from patchspark.jit.system import aligned, prefetch

CODE_RADIUS = 32_000
"""The longest code. It fits in int16, and twice it, squared, fits in 32 bits."""

KEY_WIDTH = 4
"""A key is the shortest code: three coordinates and the length of the rest."""

_LANES = 64


class Filters(NamedTuple):
    """Basis vector j is `down[j]` by `across[source[j]]`, on plane `channel[source[j]]`."""

    mixing: np.ndarray
    channel: np.ndarray
    across: np.ndarray
    source: np.ndarray
    down: np.ndarray


class Codes(NamedTuple):
    """By position."""

    pairs: np.ndarray
    """int32, shape (positions, width / 2): the coordinates, two to an element."""
    keys: np.ndarray
    """int16, shape (positions, 4)."""
    energies: np.ndarray


class _Scratch(NamedTuple):
    ring: np.ndarray
    """The row filters' results for the last `size` rows."""
    coordinates: np.ndarray
    keys: np.ndarray
    starts: np.ndarray


def project(tile: Tile, filters: Filters, lead: int, radius: float, memory: np.ndarray) -> Codes:
    """Code the patches so that a length of `radius` becomes CODE_RADIUS. Longer ones are cut to it.

    The codes are written to `memory`, an aligned int32 array.
    """
    width, count = len(filters.down) + 2, tile.rows * tile.pitch
    planes, energies = split_channels(tile, filters.mixing)
    pairs = memory[: count * width // 2].reshape(count, -1)
    codes = Codes(pairs, np.empty((count, KEY_WIDTH), np.int16), energies)
    scratch = _Scratch(
        aligned((len(filters.across), tile.size, _LANES), np.float32),
        aligned((width, _LANES), np.int32),
        aligned((KEY_WIDTH, _LANES), np.int32),
        np.empty(16, np.int64),
    )
    _project(tile, planes, filters, lead, np.float32(radius), scratch, codes)
    return codes


@kernel
def _project(
    tile: Tile,
    planes: np.ndarray,
    filters: Filters,
    lead: int,
    radius: np.float32,
    scratch: _Scratch,
    codes: Codes,
) -> None:
    for col in range(0, tile.pitch, _LANES):
        for line in range(planes.shape[1]):
            _prefetch_ahead(tile, planes, line, col, codes)
            _filter_across(planes, line, col, filters, scratch.ring)
            row = line - tile.size + 1
            if row >= 0:
                position = row * tile.pitch + col
                energy = simd.load(codes.energies, position, _LANES)
                longest = np.float32(radius) / simd.maximum(simd.square_root(energy), 1e-20)
                scale = simd.minimum(gains(tile, energy), longest) * (CODE_RADIUS / radius)
                _filter_down(row, filters, lead, energy, scale, scratch)
                _write_codes(scratch, position, codes)


@inline
def _prefetch_ahead(tile: Tile, planes: np.ndarray, line: int, col: int, codes: Codes) -> None:
    """The CPU does not foresee a walk down a column. A prefetch past the end is harmless."""
    channels, height, stride = planes.shape
    for channel in range(channels):
        for i in range(0, _LANES + tile.size, 16):
            prefetch(planes, (channel * height + line + 2) * stride + col + i)
    position = (line - tile.size + 1) * tile.pitch + col
    for i in range(0, _LANES * min(codes.pairs.shape[1], 32), 16):
        prefetch(codes.pairs, position * codes.pairs.shape[1] + i)
    for i in range(0, _LANES * KEY_WIDTH, 32):
        prefetch(codes.keys, position * KEY_WIDTH + i)


@inline
def _filter_across(
    planes: np.ndarray, line: int, col: int, filters: Filters, ring: np.ndarray
) -> None:
    _, height, stride = planes.shape
    count, size = filters.across.shape
    slot = line % size
    for number in range(count):
        start = (filters.channel[number] * height + line) * stride + col
        weights = filters.across[number]
        total = simd.load(planes, start, _LANES) * weights[0]
        for tap in range(1, size):
            total = simd.add_product(total, simd.load(planes, start + tap, _LANES), weights[tap])
        simd.store(ring, (number * size + slot) * _LANES, total)


@inline
def _filter_down(
    row: int, filters: Filters, lead: int, energy: Any, scale: Any, scratch: _Scratch
) -> None:
    """`filters.down` holds each filter twice over, so a turned ring meets a turned filter."""
    count, size = len(filters.down), filters.across.shape[1]
    turn = size - row % size
    for number in range(count):
        if number == KEY_WIDTH - 1:
            simd.store(scratch.keys, number * _LANES, _residual(energy, scale))
        start = filters.source[number] * size * _LANES
        weights = filters.down[number, turn:]
        total = simd.load(scratch.ring, start, _LANES) * weights[0]
        for tap in range(1, size):
            samples = simd.load(scratch.ring, start + tap * _LANES, _LANES)
            total = simd.add_product(total, samples, weights[tap])
        simd.store(scratch.coordinates, (number + 1) * _LANES, _rounded(total * scale))
        energy -= total * total
        if number == lead - 2:
            simd.store(scratch.coordinates, 0, _residual(energy, scale))
    simd.store(scratch.coordinates, (count + 1) * _LANES, _residual(energy, scale))


@inline
def _rounded(values: Any) -> Any:
    return simd.to_int32(simd.round_nearest(values))


@inline
def _residual(energy: Any, scale: Any) -> Any:
    return _rounded(simd.square_root(simd.maximum(energy, 0)) * scale)


@inline
def _write_codes(scratch: _Scratch, position: int, codes: Codes) -> None:
    """Turn 64 patches' coordinates, one row for each coordinate, into one row for each patch."""
    coordinates, pairs = scratch.coordinates, codes.pairs.shape[1]
    for lane in range(_LANES):
        key = codes.keys[position + lane]
        key[0], key[1], key[2] = coordinates[1, lane], coordinates[2, lane], coordinates[3, lane]
        key[3] = scratch.keys[3, lane]
    for pair in range(pairs):
        low = simd.load(coordinates, 2 * pair * _LANES, _LANES)
        high = simd.load(coordinates, (2 * pair + 1) * _LANES, _LANES)
        simd.store(coordinates, pair * _LANES, simd.pair_up(low, high))
    for lane in range(0, _LANES, 16):
        for pair in range(0, pairs, 16):
            for i in range(16):
                scratch.starts[i] = (pair + i) * _LANES + lane
            start = (position + lane) * pairs + pair
            simd.transpose(coordinates, scratch.starts, codes.pairs, start, pairs)
