"""The p-stable hashes of every patch of a tile (Datar et al., 2004)."""

from typing import Any, NamedTuple

import numpy as np

from patchspark.core.search.kernels.distance import Tile
from patchspark.core.search.kernels.planar import gains, split_channels
from patchspark.jit import inline, kernel, simd
from patchspark.jit.simd import WIDE
from patchspark.jit.system import aligned

SKETCH_BITS = 64


class HashFamily(NamedTuple):
    """Function j is `floor(a[j].x / width + offset[j])`. A table's key mixes K of them."""

    lines: np.ndarray
    """The vectors a, float32, shape (dimensions, functions), padded to a multiple of 4."""
    inverse_widths: np.ndarray
    """By table."""
    offsets: np.ndarray
    """Shape (tables, K), uniform in [0, 1)."""
    mixers: np.ndarray
    """Odd int32, shape (tables, K)."""


class Hashed(NamedTuple):
    """By position."""

    keys: np.ndarray
    """int32, shape (tables, positions)."""
    sketches: np.ndarray
    """int32, shape (2, positions): the signs of the first 64 projections."""
    lengths: np.ndarray


def hash_tile(tile: Tile, family: HashFamily) -> Hashed:
    planes, energies = split_channels(tile)
    channels, height, stride = planes.shape
    line, tap, channel = np.indices((tile.size, tile.size, channels)).reshape(3, -1)
    taps = (channel * height + line) * stride + tap
    hashed = _empty(family, tile.rows * tile.pitch)
    _hash_tile(tile, planes, energies, taps, family, _scratch(family), hashed)
    return hashed


def hash_vectors(vectors: np.ndarray, family: HashFamily) -> Hashed:
    """Hash queries with the same arithmetic as patches, so that equal ones always collide."""
    columns = np.pad(vectors.T, [(0, 0), (0, -len(vectors) % WIDE)]).copy()
    hashed = _empty(family, columns.shape[1])
    taps = np.arange(len(columns)) * columns.shape[1]
    _hash_columns(columns, taps, family, _scratch(family), hashed)
    hashed.lengths[:] = np.linalg.norm(columns, axis=0)
    return Hashed(*(np.ascontiguousarray(part[..., : len(vectors)]) for part in hashed))


def _empty(family: HashFamily, count: int) -> Hashed:
    keys = np.empty((len(family.offsets), count), np.int32)
    return Hashed(keys, np.empty((2, count), np.int32), np.empty(count, np.float32))


def _scratch(family: HashFamily) -> np.ndarray:
    return aligned((family.lines.shape[1], WIDE), np.float32)


@kernel
def _hash_tile(
    tile: Tile,
    planes: np.ndarray,
    energies: np.ndarray,
    taps: np.ndarray,
    family: HashFamily,
    projections: np.ndarray,
    hashed: Hashed,
) -> None:
    for row in range(tile.rows):
        for col in range(0, tile.cols, WIDE):
            position = row * tile.pitch + col
            energy = simd.load(energies, position, WIDE)
            gain = gains(tile, energy)
            simd.store(hashed.lengths, position, simd.square_root(energy) * gain)
            _project(planes, row * planes.shape[2] + col, taps, family.lines, projections)
            _quantise(projections, gain, family, position, hashed)


@kernel
def _hash_columns(
    columns: np.ndarray,
    taps: np.ndarray,
    family: HashFamily,
    projections: np.ndarray,
    hashed: Hashed,
) -> None:
    for start in range(0, columns.shape[1], WIDE):
        _project(columns, start, taps, family.lines, projections)
        _quantise(projections, simd.splat(np.float32(1), WIDE), family, start, hashed)


@inline
def _project(
    samples: np.ndarray, start: int, taps: np.ndarray, lines: np.ndarray, projections: np.ndarray
) -> None:
    for j in range(0, lines.shape[1], 4):
        a = b = c = d = simd.splat(np.float32(0), WIDE)
        for i in range(len(taps)):
            values, weights = simd.load(samples, start + taps[i], WIDE), lines[i, j:]
            a = simd.add_product(a, values, weights[0])
            b = simd.add_product(b, values, weights[1])
            c = simd.add_product(c, values, weights[2])
            d = simd.add_product(d, values, weights[3])
        simd.store(projections, j * WIDE, a)
        simd.store(projections, (j + 1) * WIDE, b)
        simd.store(projections, (j + 2) * WIDE, c)
        simd.store(projections, (j + 3) * WIDE, d)


@inline
def _quantise(
    projections: np.ndarray, gain: Any, family: HashFamily, position: int, hashed: Hashed
) -> None:
    tables, functions = family.offsets.shape
    count = hashed.keys.shape[1]
    for table in range(tables):
        key, scale = simd.splat(np.int32(0), WIDE), gain * family.inverse_widths[table]
        for j in range(functions):
            steps = simd.load(projections, (table * functions + j) * WIDE, WIDE) * scale
            steps = simd.minimum(simd.maximum(steps + family.offsets[table, j], -2e9), 2e9)
            key += simd.to_int32(simd.round_down(steps)) * family.mixers[table, j]
        simd.store(hashed.keys, table * count + position, key)
    for word in range(2):
        signs = simd.splat(np.int32(0), WIDE)
        for j in range(32 * word, 32 * word + 32):
            negative = simd.as_int32(simd.load(projections, j * WIDE, WIDE)) >> 31
            signs = signs + signs - negative
        simd.store(hashed.sketches, word * count + position, signs)
