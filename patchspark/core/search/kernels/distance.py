"""The one routine that scores a match, whichever method proposed it."""

from typing import Any, NamedTuple

import numpy as np

from patchspark.core.search.kernels.topk import SIDE_BITS, Table, offer
from patchspark.jit import inline, kernel, simd
from patchspark.jit.system import prefetch

UNIT_ROUNDOFF = 2.0**-24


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
    positions = np.empty((tile.rows, tile.cols), np.int32)
    _number(positions, tile.pitch)
    return positions.ravel()


@kernel
def _number(positions: np.ndarray, pitch: int) -> None:
    for row in range(len(positions)):
        for col in range(positions.shape[1]):
            positions[row, col] = row * pitch + col


def scoring_slack(size: int, channels: int) -> float:
    """A share of |x|² + |q|² that covers the rounding in `measure` and in a patch's energy."""
    return 8 * (size * -(-size * channels // 16) + 2 * size + channels + 16) * UNIT_ROUNDOFF


@inline
def _first_sample(tile: Tile, position: int) -> int:
    row, col = divmod(np.uint32(position), np.uint32(tile.pitch))
    return (int(row) * tile.planes.shape[1] + int(col)) * tile.planes.shape[2]


@inline
def place_of(tile: Tile, position: int) -> int:
    row, col = divmod(np.uint32(position), np.uint32(tile.pitch))
    return tile.origin + (int(row) << SIDE_BITS) + int(col)


@inline
def _samples(array: np.ndarray, start: int, count: int) -> Any:
    """By the narrower load if it will do: even lanes that are masked off pull in cache lines."""
    if count > 4:
        return simd.load_up_to(array, start, count)
    return simd.load_up_to_four(array, start, count)


@inline
def _squared_distance(
    tile: Tile, start: int, gain: Any, other: np.ndarray, other_start: int, other_step: int
) -> np.float32:
    """Between the patch at `start`, times `gain`, and one whose lines are `other_step` apart."""
    _, width, channels = tile.planes.shape
    span = tile.size * channels
    total = simd.splat(np.float32(0), 16)
    for i in range(0, span, 16):
        here, there = start + i, other_start + i
        for _ in range(tile.size):
            difference = _samples(tile.planes, here, span - i) * gain
            difference -= _samples(other, there, span - i)
            total += difference * difference
            here, there = here + width * channels, there + other_step
    return simd.sum_lanes(total)


@inline
def _manhattan_distance(
    tile: Tile, start: int, gain: Any, other: np.ndarray, other_start: int, other_step: int
) -> float:
    """Summed in float64, because it runs into the thousands."""
    _, width, channels = tile.planes.shape
    span = tile.size * channels
    total = simd.splat(0.0, 16)
    for line in range(tile.size):
        here, there = start + line * width * channels, other_start + line * other_step
        for i in range(0, span, 16):
            difference = simd.load_up_to(tile.planes, here + i, span - i) * gain
            difference -= simd.load_up_to(other, there + i, span - i)
            total += simd.to_float64(simd.absolute(difference))
    return simd.sum_lanes(total)


@inline
def _gain(tile: Tile, start: int) -> np.float32:
    if tile.floor == 0:
        return np.float32(1)
    # Twice a patch, less the patch, has the patch's own length.
    step = tile.planes.shape[1] * tile.planes.shape[2]
    energy = _squared_distance(tile, start, np.float32(2), tile.planes, start, step)
    return np.float32(1 / max(np.sqrt(energy), tile.floor))


@inline
def measure(tile: Tile, position: int, vectors: np.ndarray, query: int) -> float:
    """The distance from a patch to a query. Equal patches get equal bits, on any machine."""
    start, span = _first_sample(tile, position), tile.size * tile.planes.shape[2]
    gain, there = _gain(tile, start), query * vectors.shape[1]
    if tile.manhattan:
        return _manhattan_distance(tile, start, gain, vectors, there, span)
    return np.float64(np.sqrt(_squared_distance(tile, start, gain, vectors, there, span)))


@inline
def score(tile: Tile, position: int, vectors: np.ndarray, query: int, table: Table) -> bool:
    """Measure a patch and offer it to the query. True if it was taken."""
    distance = measure(tile, position, vectors, query)
    if distance > table.distances[query, -1]:
        return False
    return offer(table, query, distance, place_of(tile, position))


@inline
def prefetch_patch(tile: Tile, position: int) -> None:
    _, width, channels = tile.planes.shape
    start, span = _first_sample(tile, position), tile.size * channels
    for line in range(tile.size):
        here = start + line * width * channels
        for i in range(0, span, 16):
            prefetch(tile.planes, here + i)
        prefetch(tile.planes, here + span - 1)


@kernel
def score_pairs(
    tile: Tile, positions: np.ndarray, vectors: np.ndarray, queries: np.ndarray, table: Table
) -> None:
    for i in range(len(positions)):
        score(tile, positions[i], vectors, queries[i], table)


@inline
def equal_patches(tile: Tile, first: int, second: int) -> bool:
    step = tile.planes.shape[1] * tile.planes.shape[2]
    here, there = _first_sample(tile, first), _first_sample(tile, second)
    return bool(_squared_distance(tile, here, np.float32(1), tile.planes, there, step) == 0)
