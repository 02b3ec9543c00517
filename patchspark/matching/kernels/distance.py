"""The one routine that scores a match, whichever method proposed it."""

from typing import Any, NamedTuple

import numpy as np

from patchspark.matching.kernels import simd
from patchspark.matching.kernels.compiler import inline, kernel
from patchspark.matching.kernels.system import prefetch
from patchspark.matching.kernels.topk import SIDE_BITS, Table, offer

DROPPED = -1


class Tile(NamedTuple):
    """A rectangle of patches. One's position is `row * pitch + col`, from the tile's corner."""

    planes: np.ndarray
    """The feature, float32, shape (rows + size - 1, cols + size - 1, channels)."""
    size: int
    rows: int
    cols: int
    pitch: int
    """`cols`, rounded up to a multiple of 64."""
    origin: int
    """The place of the patch at the corner."""
    floor: float
    """If above zero, each patch is divided by its length, or by this where that is less."""
    manhattan: bool


def all_positions(tile: Tile) -> np.ndarray:
    starts = np.arange(tile.rows, dtype=np.int32) * np.int32(tile.pitch)
    return (starts[:, None] + np.arange(tile.cols, dtype=np.int32)).ravel()


@inline
def _first_sample(tile: Tile, position: int) -> int:
    row, col = divmod(np.uint32(position), np.uint32(tile.pitch))
    return (int(row) * tile.planes.shape[1] + int(col)) * tile.planes.shape[2]


@inline
def place_of(tile: Tile, position: int) -> int:
    row, col = divmod(np.uint32(position), np.uint32(tile.pitch))
    return tile.origin + (int(row) << SIDE_BITS) + int(col)


@inline
def _sum_differences(
    tile: Tile, start: int, gain: Any, other: np.ndarray, other_start: int, other_step: int
) -> float:
    """Sum the squared or absolute differences between a patch times `gain` and another."""
    _, width, channels = tile.planes.shape
    span = tile.size * channels
    total = simd.splat(0.0, 16)
    for line in range(tile.size):
        here, there = start + line * width * channels, other_start + line * other_step
        part = simd.splat(np.float32(0), 16)
        for i in range(0, span, 16):
            difference = simd.load_up_to(tile.planes, here + i, span - i) * gain
            difference -= simd.load_up_to(other, there + i, span - i)
            part += simd.absolute(difference) if tile.manhattan else difference * difference
        total += simd.to_float64(part)
    return simd.sum_lanes(total)


@inline
def _gain(tile: Tile, start: int) -> np.float32:
    if tile.floor == 0:
        return np.float32(1)
    _, width, channels = tile.planes.shape
    span = tile.size * channels
    energy = simd.splat(np.float32(0), 16)
    for line in range(tile.size):
        for i in range(0, span, 16):
            samples = simd.load_up_to(tile.planes, start + line * width * channels + i, span - i)
            energy += samples * samples
    return np.float32(1 / max(np.sqrt(simd.sum_lanes(energy)), tile.floor))


@inline
def score(tile: Tile, position: int, vectors: np.ndarray, query: int, table: Table) -> bool:
    """Measure a patch against a query and offer it. Equal patches get equal bits anywhere."""
    start, span = _first_sample(tile, position), tile.size * tile.planes.shape[2]
    total = _sum_differences(
        tile, start, _gain(tile, start), vectors, query * vectors.shape[1], span
    )
    distance = total if tile.manhattan else np.sqrt(total)
    return offer(table, query, distance, place_of(tile, position))


@inline
def prefetch_patch(tile: Tile, position: int) -> None:
    _, width, channels = tile.planes.shape
    start = _first_sample(tile, position)
    for line in range(tile.size):
        for i in range(0, tile.size * channels + 15, 16):
            prefetch(tile.planes, start + line * width * channels + i)


@kernel
def score_pairs(
    tile: Tile, positions: np.ndarray, vectors: np.ndarray, queries: np.ndarray, table: Table
) -> None:
    for i in range(len(positions)):
        score(tile, positions[i], vectors, queries[i], table)


@kernel
def drop_repeats(tile: Tile, order: np.ndarray, hashes: np.ndarray, k: int) -> None:
    """Mark as DROPPED each patch that follows k equal ones in `order`: it would lose every tie.

    This keeps flat areas cheap. Only patches with equal `hashes[position]` are compared.
    """
    step = tile.planes.shape[1] * tile.planes.shape[2]
    previous, repeats = order[0], 0
    for i in range(1, len(order)):
        position = order[i]
        same = hashes[position] == hashes[previous] and position > previous
        if same:
            here, there = _first_sample(tile, position), _first_sample(tile, previous)
            same = _sum_differences(tile, here, np.float32(1), tile.planes, there, step) == 0
        previous, repeats = position, (repeats + 1) * same
        if repeats >= k:
            order[i] = DROPPED
