"""Turns every patch of a tile into a code: a few int16 coordinates that bound its distances.

The basis is separable, so projecting is a filter along the rows and another down the columns, and
the matrix of all patches is never built. docs/exact-search.md describes the layout of a code.
"""

from typing import Any, NamedTuple

import numpy as np

from patchspark.core.search.kernels.distance import Tile
from patchspark.core.search.kernels.planar import gains, mix_channels
from patchspark.jit import inline, kernel, simd
from patchspark.jit.system import aligned, prefetch

CODE_RADIUS = 32_000
"""The longest code. It fits in int16, and twice it, squared, fits in 32 bits."""

KEY_WIDTH = 4
"""A key is the shortest code: three coordinates and the length of the rest."""

KEY_CHOICES = 6
"""A key's coordinates are taken from this many at the start of the code."""

_LANES = max(simd.WIDE, 32)


class Filters(NamedTuple):
    """Filters come in couples, an even and an odd one, and only their first halves are kept.

    Couple i of `across` runs along plane `channel[i]`, and gives sources 2i and 2i + 1. Couple j of
    `down` runs down `source[j]`, and gives pair `target[j]` of the code.
    """

    mixing: np.ndarray
    channel: np.ndarray
    across: np.ndarray
    """float32, shape (couples, half the size rounded up, 2)."""
    source: np.ndarray
    down: np.ndarray
    target: np.ndarray
    key: np.ndarray
    """Which three coordinates make the key."""


class Codes(NamedTuple):
    """By position."""

    pairs: np.ndarray
    """int32, shape (positions, width / 2): the coordinates, two to an element."""
    keys: np.ndarray
    """int32, shape (2, positions): four int16 values for each, in two pairs."""
    energies: np.ndarray
    """Squared lengths. Until a patch is coded, only its first plane's share."""


class _Scratch(NamedTuple):
    ring: np.ndarray
    """The row filters' results for the last `size` rows."""
    lines: np.ndarray
    """Where each of those rows is in the ring, from the top."""
    pairs: np.ndarray
    taken: np.ndarray
    """The squares of the lead's coordinates, then of the others', in brightness and in colour."""
    firsts: np.ndarray
    """The first few coordinates, unrounded."""
    starts: np.ndarray


def project(tile: Tile, filters: Filters, lead: int, radius: float, memory: np.ndarray) -> Codes:
    """Code the patches so that a length of `radius` becomes CODE_RADIUS. Longer ones are cut to it.

    The codes are written to `memory`, an aligned int32 array.
    """
    width, count = len(filters.down) + 2, tile.rows * tile.pitch
    planes, energies = mix_channels(tile, filters.mixing, 2)
    pairs = memory[: count * width].reshape(count, width)
    codes = Codes(pairs, aligned((KEY_WIDTH // 2, count), np.int32), energies[0])
    scratch = _Scratch(
        aligned((2 * len(filters.across), tile.size, _LANES), np.float32),
        np.empty(tile.size, np.int64),
        aligned((width, _LANES), np.int32),
        aligned((2, 2, _LANES), np.float32),
        aligned((KEY_CHOICES, _LANES), np.float32),
        np.empty(16, np.int64),
    )
    _project(tile, planes, energies[1], filters, lead, np.float32(radius), scratch, codes)
    return codes


@kernel
def _project(
    tile: Tile,
    planes: np.ndarray,
    colours: np.ndarray,
    filters: Filters,
    lead: int,
    radius: np.float32,
    scratch: _Scratch,
    codes: Codes,
) -> None:
    scratch.taken[:] = 0
    for col in range(0, tile.cols, _LANES):
        for line in range(planes.shape[1]):
            _prefetch_ahead(tile, planes, colours, line, col, codes)
            _filter_across(tile.size, planes, line, col, filters, scratch)
            row = line - tile.size + 1
            if row >= 0:
                position = row * tile.pitch + col
                light = simd.load(codes.energies, position, _LANES)
                colour = simd.load(colours, position, _LANES)
                energy = light + colour
                simd.store(codes.energies, position, energy)
                longest = np.float32(radius) / simd.maximum(simd.square_root(energy), 1e-20)
                scale = simd.minimum(gains(tile, energy), longest) * (CODE_RADIUS / radius)
                _filter_down(position, filters, lead, scale, scratch, codes)
                _add_residuals(position, light, colour, scale, scratch, codes)
                _write_keys(position, filters, energy, scale, scratch, codes)
                _write_codes(position, scratch, codes)


@inline
def _prefetch_ahead(
    tile: Tile, planes: np.ndarray, colours: np.ndarray, line: int, col: int, codes: Codes
) -> None:
    """The CPU does not foresee a walk down a column. A prefetch past the end is harmless."""
    channels, height, stride = planes.shape
    for channel in range(channels):
        for i in range(0, _LANES + tile.size, 16):
            prefetch(planes, (channel * height + line + 2) * stride + col + i)
    position = (line - tile.size + 2) * tile.pitch + col
    for i in range(0, _LANES, 16):
        prefetch(codes.energies, position + i)
        prefetch(colours, position + i)
        prefetch(codes.keys, position + i)
        prefetch(codes.keys, codes.keys.shape[1] + position + i)


@inline
def _add_taps(even: Any, odd: Any, near: Any, far: Any, weights: np.ndarray) -> tuple[Any, Any]:
    """Samples that mirror each other share a multiplication, in both filters of a couple."""
    even = simd.add_product(even, near + far, weights[0])
    return even, simd.add_product(odd, near - far, weights[1])


@inline
def _filter_across(
    size: int, planes: np.ndarray, line: int, col: int, filters: Filters, scratch: _Scratch
) -> None:
    _, height, stride = planes.shape
    slot = np.uint32(line) % np.uint32(size)
    for tap in range(size):
        following = slot + 1 + tap
        scratch.lines[tap] = (following - size * (following >= size)) * _LANES
    for couple in range(len(filters.across)):
        start = (filters.channel[couple] * height + line) * stride + col
        even = odd = simd.splat(np.float32(0), _LANES)
        for tap in range(filters.across.shape[1]):
            near = simd.load(planes, start + tap, _LANES)
            far = simd.load(planes, start + size - 1 - tap, _LANES)
            even, odd = _add_taps(even, odd, near, far, filters.across[couple, tap])
        simd.store(scratch.ring, (2 * couple * size + slot) * _LANES, even)
        simd.store(scratch.ring, ((2 * couple + 1) * size + slot) * _LANES, odd)


@inline
def _filter_down(
    position: int, filters: Filters, lead: int, scale: Any, scratch: _Scratch, codes: Codes
) -> None:
    size, lines = len(scratch.lines), scratch.lines
    for couple in range(len(filters.down)):
        source, target = filters.source[couple], filters.target[couple]
        _prefetch_pair(position, target, codes)
        start = source * size * _LANES
        even = odd = simd.splat(np.float32(0), _LANES)
        for tap in range(filters.down.shape[1]):
            near = simd.load(scratch.ring, start + lines[tap], _LANES)
            far = simd.load(scratch.ring, start + lines[np.uint64(size - 1 - tap)], _LANES)
            even, odd = _add_taps(even, odd, near, far, filters.down[couple, tap])
        simd.store(scratch.pairs, target * _LANES, _paired(even, odd, scale))
        if 2 * target <= KEY_CHOICES:
            simd.store(scratch.firsts, (2 * target - 2) * _LANES, even)
            simd.store(scratch.firsts, (2 * target - 1) * _LANES, odd)
        at = (2 * (2 * target >= lead) + (filters.channel[np.uint64(source // 2)] > 0)) * _LANES
        taken = simd.add_product(simd.load(scratch.taken, at, _LANES), even, even)
        simd.store(scratch.taken, at, simd.add_product(taken, odd, odd))


@inline
def _prefetch_pair(position: int, pair: int, codes: Codes) -> None:
    """A share of where the codes will go. All at once would stall the CPU."""
    for i in range(0, _LANES, 16):
        prefetch(codes.pairs, position * codes.pairs.shape[1] + pair * _LANES + i)


@inline
def _add_residuals(
    position: int, light: Any, colour: Any, scale: Any, scratch: _Scratch, codes: Codes
) -> None:
    """The lead's go in the first pair of slots, and the whole code's in the last."""
    for end in range(2):
        pair = end * (len(scratch.pairs) - 1)
        _prefetch_pair(position, pair, codes)
        light -= simd.load(scratch.taken, 2 * end * _LANES, _LANES)
        colour -= simd.load(scratch.taken, (2 * end + 1) * _LANES, _LANES)
        for part in range(2 * end, 2 * end + 2):
            simd.store(scratch.taken, part * _LANES, simd.splat(np.float32(0), _LANES))
        simd.store(scratch.pairs, pair * _LANES, _paired(_root(light), _root(colour), scale))


@inline
def _paired(low: Any, high: Any, scale: Any) -> Any:
    low, high = simd.round_nearest(low * scale), simd.round_nearest(high * scale)
    return simd.pair_up(simd.to_int32(low), simd.to_int32(high))


@inline
def _root(energy: Any) -> Any:
    return simd.square_root(simd.maximum(energy, 0))


@inline
def _write_keys(
    position: int, filters: Filters, energy: Any, scale: Any, scratch: _Scratch, codes: Codes
) -> None:
    a = simd.load(scratch.firsts, filters.key[0] * _LANES, _LANES)
    b = simd.load(scratch.firsts, filters.key[1] * _LANES, _LANES)
    c = simd.load(scratch.firsts, filters.key[2] * _LANES, _LANES)
    rest = _root(energy - (a * a + b * b + c * c))
    simd.store(codes.keys, position, _paired(a, b, scale))
    simd.store(codes.keys, codes.keys.shape[1] + position, _paired(c, rest, scale))


@inline
def _write_codes(position: int, scratch: _Scratch, codes: Codes) -> None:
    """Turn one row for each pair of slots into one row for each patch."""
    width = codes.pairs.shape[1]
    for lane in range(0, _LANES, 16):
        for pair in range(0, width, 16):
            for i in range(16):
                scratch.starts[i] = (pair + i) * _LANES + lane
            start = (position + lane) * width + pair
            simd.transpose(scratch.pairs, scratch.starts, codes.pairs, start, width)
