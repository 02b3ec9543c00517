"""A tile with one plane for each channel, so that a vector spans neighbouring patches."""

from typing import Any

import numpy as np

from patchspark.core.search.kernels.distance import Tile
from patchspark.jit import inline, kernel, simd
from patchspark.jit.system import aligned, round_up


def split_channels(tile: Tile) -> tuple[np.ndarray, np.ndarray]:
    """Planes of shape (channels, height, padded width), and each patch's squared length.

    The lengths have shape (rows, pitch); those past the last column mean nothing.
    """
    planes, energies = mix_channels(tile, np.eye(tile.planes.shape[2], dtype=np.float32), 1)
    return planes, energies[0, : tile.rows]


def mix_channels(tile: Tile, mixing: np.ndarray, parts: int) -> tuple[np.ndarray, np.ndarray]:
    """Like `split_channels`, where plane i is the sum of the channels weighted by `mixing[i]`.

    The lengths have shape (parts, height, pitch). Two parts are the first plane, and the others.
    """
    height, _, channels = tile.planes.shape
    stride = tile.pitch + round_up(tile.size, 16)
    planes = aligned((channels, height, stride), np.float32)
    energies = aligned((parts, height, tile.pitch), np.float32)
    _split(tile, mixing, planes, np.zeros((parts, stride), np.float32), energies)
    return planes, energies


@inline
def gains(tile: Tile, energy: Any) -> Any:
    """What the feature multiplies patches of these squared lengths by."""
    if tile.floor == 0:
        return energy * np.float32(0) + np.float32(1)
    return np.float32(1) / simd.maximum(simd.square_root(energy), tile.floor)


@inline
def _mix(source: np.ndarray, channels: int, weights: np.ndarray, target: np.ndarray) -> None:
    for col in range(len(source) // channels):
        total = np.float32(0)
        for channel in range(channels):
            total += weights[channel] * source[np.uint64(col * channels + channel)]
        target[col] = total


@kernel
def _split(
    tile: Tile, mixing: np.ndarray, planes: np.ndarray, squares: np.ndarray, energies: np.ndarray
) -> None:
    height, width, channels = tile.planes.shape
    for row in range(height):
        source = tile.planes[row].reshape(width * channels)
        for channel in range(channels):
            target = planes[channel, row]
            if channels == 3:  # As a constant, the stride lets LLVM vectorise the loop.
                _mix(source, 3, mixing[channel], target)
            else:
                _mix(source, channels, mixing[channel], target)
            target[width:] = 0
        for part in range(len(squares)):
            last = channels if part == len(squares) - 1 else part + 1
            for col in range(0, planes.shape[2], 16):
                total = simd.splat(np.float32(0), 16)
                for channel in range(part, last):
                    samples = simd.load(planes[channel, row], col, 16)
                    total += samples * samples
                simd.store(squares[part], col, total)
        for part in range(len(squares)):
            _box(squares[part], 0, 1, tile, energies[part], row)
            top = row - tile.size + 1
            if top >= 0:
                _box(energies[part], top * tile.pitch, tile.pitch, tile, energies[part], top)


@inline
def _box(source: np.ndarray, start: int, step: int, tile: Tile, sums: np.ndarray, row: int) -> None:
    for col in range(0, tile.pitch, 64):
        total = simd.load(source, start + col, 64)
        for tap in range(1, tile.size):
            total += simd.load(source, start + col + tap * step, 64)
        simd.store(sums, row * tile.pitch + col, total)
