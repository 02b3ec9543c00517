"""Every query's dot product with every patch, from Fourier transforms, as a sieve.

Its cost hardly depends on the patch size, and not at all on how well a bound would prune. A tile
is cut into overlapping square blocks. Two blocks make the real and the imaginary part of one
transform, and a group of queries fills a vector's lanes. docs/exact-search.md proves the margin.
"""

from typing import Any, NamedTuple

import numpy as np

from patchspark.core.search.kernels.distance import UNIT_ROUNDOFF, Tile, score
from patchspark.core.search.kernels.fourier import LANES, VALUE, transform, transform_rows
from patchspark.core.search.kernels.topk import Table
from patchspark.jit import inline, kernel, simd
from patchspark.jit.system import aligned, clock, lowest_bit, prefetch

GROUP = LANES


class Blocks(NamedTuple):
    """Blocks, in couples."""

    corners: np.ndarray
    """Shape (couples, 2, 2): the row and the column of each block's first patch."""
    spectra: np.ndarray
    """float32, shape (couples, side / 2 + 1, side, channels, 4): a frequency, then its opposite."""
    errors: np.ndarray
    """Shape (couples, 2): the most that a score errs, for a query of unit length."""


class Terms(NamedTuple):
    """A patch's score is `gains * (x . q) + bases`. A match has `floors - (slope * t)² / 2`."""

    gains: np.ndarray
    bases: np.ndarray
    """Shape (rows, pitch), like `gains`. NaN for a patch that is left out."""
    floors: np.ndarray
    lengths: np.ndarray
    slope: float


class Squares(NamedTuple):
    """Working arrays."""

    first: np.ndarray
    second: np.ndarray
    spectra: np.ndarray
    """The present group's: shape (side / 2 + 1, side, channels, VALUE). The rest mirrors it."""
    lines: np.ndarray
    least: np.ndarray

    @classmethod
    def of(cls, side: int, channels: int) -> "Squares":
        first, second = aligned((2, side, side + 1, VALUE), np.float32)
        spectra = aligned((side // 2 + 1, side, channels, VALUE), np.float32)
        lines, least = aligned((2, side * VALUE), np.float32), np.empty((2, GROUP), np.float32)
        return cls(first, second, spectra, lines, least)


@kernel
def transform_blocks(tile: Tile, gains: np.ndarray, blocks: Blocks, squares: Squares) -> None:
    """Fill in the blocks' spectra, conjugated and scaled for the inverse, and their errors."""
    side, channels, square = len(squares.first), tile.planes.shape[2], squares.first
    scale = np.float32(1 / side**2)
    blocks.errors[:] = 0
    for start in range(0, len(blocks.corners), LANES):
        count = min(LANES, len(blocks.corners) - start)
        for channel in range(channels):
            _clear(square)
            for lane in range(count):
                for part in range(2):
                    corner = blocks.corners[start + lane, part]
                    energy = _place_block(tile, corner, channel, square, lane, part)
                    blocks.errors[start + lane, 0] += energy
            _transform_square(squares)
            for row in range(side // 2 + 1):
                here, there = square[row], square[-row & (side - 1)]
                for lane in range(count):
                    for col in range(side):
                        value = blocks.spectra[start + lane, row, col, channel]
                        one, other = here[col], there[np.uint64(-col & (side - 1))]
                        value[0], value[1] = scale * one[lane], -scale * one[LANES + lane]
                        value[2], value[3] = scale * other[lane], -scale * other[LANES + lane]
    for couple in range(len(blocks.corners)):
        error = (112 + 4 * channels) * UNIT_ROUNDOFF * np.sqrt(blocks.errors[couple, 0])
        for part in range(2):
            gain = _greatest_gain(tile, gains, blocks.corners[couple, part], side - tile.size + 1)
            blocks.errors[couple, part] = error * gain


@inline
def _place_block(
    tile: Tile, corner: np.ndarray, channel: int, square: np.ndarray, lane: int, part: int
) -> float:
    """Gives its energy. It is transposed and conjugated, so that the dot products will not be."""
    side, energy, sign = len(square), 0.0, np.float32(1 - 2 * part)
    lines = tile.planes[corner[0] : corner[0] + side]
    for row in range(len(lines)):
        samples = lines[row, corner[1] : corner[1] + side]
        for col in range(len(samples)):
            square[col, row, np.uint64(part * LANES + lane)] = sign * samples[col, channel]
            energy += np.float64(samples[col, channel]) ** 2
    return energy


@inline
def _greatest_gain(tile: Tile, gains: np.ndarray, corner: np.ndarray, step: int) -> float:
    if tile.floor == 0:
        return 1.0
    gain = 0.0
    for row in range(corner[0], min(corner[0] + step, tile.rows)):
        for col in range(corner[1], min(corner[1] + step, tile.cols)):
            gain = max(gain, gains[row, col])
    return gain


@inline
def _clear(square: np.ndarray) -> None:
    for i in range(0, square.size, LANES):
        simd.store(square, i, simd.splat(np.float32(0), LANES))


@inline
def _transform_square(squares: Squares) -> None:
    transform_rows(squares.first, squares.second)
    transform_rows(squares.second, squares.first)


@kernel
def correlate(
    tile: Tile,
    blocks: Blocks,
    terms: Terms,
    vectors: np.ndarray,
    group: np.ndarray,
    stop_at: float,
    squares: Squares,
    table: Table,
) -> tuple[int, bool]:
    """Offer `table` the blocks' good patches for a group of queries.

    Gives the number of distances measured, and False if time ran out first.
    """
    _transform_queries(tile, vectors, group, squares)
    side, measured, dots = len(squares.first), 0, squares.second.reshape(-1)
    step = side - tile.size + 1
    for couple in range(len(blocks.corners)):
        if couple and clock() > stop_at:
            return measured, False
        _multiply_spectra(blocks.spectra[couple], squares)
        errors = blocks.errors[couple]
        for lane in range(GROUP):
            _set_least(lane, group, errors, terms, table, squares.least)
        for row in range(step):
            transform(squares.first[row].reshape(-1), dots, side)
            for part in range(2):
                top, left = blocks.corners[couple, part, 0], blocks.corners[couple, part, 1]
                first = (top + row) * tile.pitch + left
                cols = min(step, tile.cols - left) if top + row < tile.rows else 0
                _prefetch_terms(
                    blocks.corners[min(couple + 1, len(blocks.corners) - 1), part], row, side, terms
                )
                best = simd.splat(np.float32(-np.inf), GROUP)
                for col in range(cols):
                    best = simd.maximum(_scores(squares, col, part, first, terms), best)
                for col in range(cols if _passing(best, part, squares) else 0):
                    mask = _passing(_scores(squares, col, part, first, terms), part, squares)
                    while mask:
                        lane, mask = lowest_bit(mask), mask & (mask - 1)
                        measured += 1
                        if score(tile, first + col, vectors, group[lane], table):
                            _set_least(lane, group, errors, terms, table, squares.least)
    return measured, True


@inline
def _prefetch_terms(corner: np.ndarray, row: int, side: int, terms: Terms) -> None:
    first = (corner[0] + row) * terms.bases.shape[1] + corner[1]
    for i in range(first, first + side + 1, 16):
        prefetch(terms.bases, i)
        prefetch(terms.gains, i)


@inline
def _transform_queries(
    tile: Tile, vectors: np.ndarray, group: np.ndarray, squares: Squares
) -> None:
    rows, side, channels, _ = squares.spectra.shape
    for channel in range(channels):
        _clear(squares.first)
        for row in range(tile.size):
            for lane in range(len(group)):
                samples = vectors[group[lane], row * tile.size * channels + channel :]
                for col in range(tile.size):
                    squares.first[col, row, lane] = samples[np.uint64(col * channels)]
        _transform_square(squares)
        for row in range(rows):
            for col in range(side):
                value = simd.load(squares.first[row], col * VALUE, VALUE)
                simd.store(squares.spectra[row, col], channel * VALUE, value)


@inline
def _multiply_spectra(blocks: np.ndarray, squares: Squares) -> None:
    """Multiply, sum over the channels, and transform one way into `squares.first`."""
    (rows, side, channels, _), target = blocks.shape, squares.first.reshape(-1)
    for row in range(rows):
        if channels == 3:  # As a constant, it lets LLVM unroll the inner loop.
            _multiply_row(blocks[row], squares.spectra[row], 3, squares.lines)
        else:
            _multiply_row(blocks[row], squares.spectra[row], channels, squares.lines)
        transform(squares.lines[0], target[row * VALUE :], side)
        if 0 < row < rows - 1:
            transform(squares.lines[1], target[(side - row) * VALUE :], side)


@inline
def _multiply_row(
    blocks: np.ndarray, queries: np.ndarray, channels: int, lines: np.ndarray
) -> None:
    """One row of products, and the opposite row, where a real query's spectrum is conjugate."""
    side, factors = len(blocks), blocks.reshape(-1)
    for col in range(side):
        prefetch(blocks, 4 * channels * (col + 3 * side))
        real = imaginary = other_real = other_imaginary = simd.splat(np.float32(0), LANES)
        for channel in range(channels):
            i = col * channels + channel
            c, d = (
                simd.load(queries, i * VALUE, LANES),
                simd.load(queries, i * VALUE + LANES, LANES),
            )
            a, b = factors[np.uint64(4 * i)], factors[np.uint64(4 * i + 1)]
            real = simd.add_product(simd.add_product(real, c, a), d, -b)
            imaginary = simd.add_product(simd.add_product(imaginary, c, b), d, a)
            a, b = factors[np.uint64(4 * i + 2)], factors[np.uint64(4 * i + 3)]
            other_real = simd.add_product(simd.add_product(other_real, c, a), d, b)
            other_imaginary = simd.add_product(simd.add_product(other_imaginary, c, b), d, -a)
        opposite = (side + (-col & (side - 1))) * VALUE
        simd.store(lines, col * VALUE, real)
        simd.store(lines, col * VALUE + LANES, imaginary)
        simd.store(lines, opposite, other_real)
        simd.store(lines, opposite + LANES, other_imaginary)


@inline
def _set_least(
    lane: int, group: np.ndarray, errors: np.ndarray, terms: Terms, table: Table, least: np.ndarray
) -> None:
    least[0, lane] = least[1, lane] = np.nan
    if lane < len(group):
        query = group[lane]
        floor = terms.floors[query] - (terms.slope * table.distances[query, -1]) ** 2 / 2
        for part in range(2):
            least[part, lane] = floor - errors[part] * terms.lengths[query]


@inline
def _scores(squares: Squares, col: int, part: int, first: int, terms: Terms) -> Any:
    dots = simd.load(squares.second, col * squares.second.shape[1] * VALUE + part * LANES, GROUP)
    position = np.uint64(first + col)
    base = simd.splat(terms.bases.flat[position], GROUP)
    return simd.add_product(base, dots, terms.gains.flat[position])


@inline
def _passing(scores: Any, part: int, squares: Squares) -> int:
    return simd.mask_at_most(simd.load(squares.least, part * GROUP, GROUP), scores)
