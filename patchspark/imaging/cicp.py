"""Colour spaces given by two codes of ITU-T H.273, as video's are, and not by a profile."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

PQ, HLG = 16, 18

_D65, _C = (0.3127, 0.329), (0.31, 0.316)
_P3 = (0.68, 0.32), (0.265, 0.69), (0.15, 0.06)
_SMPTE = (0.63, 0.34), (0.31, 0.595), (0.155, 0.07), _D65
_SRGB = (0.64, 0.33), (0.3, 0.6), (0.15, 0.06), _D65
_PRIMARIES = {
    4: ((0.67, 0.33), (0.21, 0.71), (0.14, 0.08), _C),
    5: ((0.64, 0.33), (0.29, 0.6), (0.15, 0.06), _D65),
    6: _SMPTE,
    7: _SMPTE,
    8: ((0.681, 0.319), (0.243, 0.692), (0.145, 0.049), _C),
    9: ((0.708, 0.292), (0.17, 0.797), (0.131, 0.046), _D65),
    11: (*_P3, (0.314, 0.351)),
    12: (*_P3, _D65),
    22: ((0.63, 0.34), (0.295, 0.605), (0.155, 0.077), _D65),
}
"""The chromaticities of red, green, blue and white. Any other code is taken for sRGB's."""

_REFERENCE_WHITE_NITS = 203
_HLG_PEAK_NITS = 1000
_BT2020_LUMA = np.array([0.2627, 0.678, 0.0593], np.float32)
_KNEE = 0.92
"""The share of reference white above which highlights are pressed together."""


def _from_pq(signal: np.ndarray) -> np.ndarray:
    root = signal ** (32 / 2523)
    share = ((root - 107 / 128).clip(0) / (2413 / 128 - 2392 / 128 * root)) ** (8192 / 1305)
    return share * (10_000 / _REFERENCE_WHITE_NITS)


def _from_hlg(signal: np.ndarray) -> np.ndarray:
    bright = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
    return np.where(signal <= 0.5, signal**2 / 3, bright)


def _from_srgb(signal: np.ndarray) -> np.ndarray:
    return np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)


_TO_LINEAR: dict[int, Callable[[np.ndarray], np.ndarray]] = {
    4: lambda signal: signal**2.2,
    5: lambda signal: signal**2.8,
    8: lambda signal: signal,
    17: lambda signal: signal**2.6,
    PQ: _from_pq,
    HLG: _from_hlg,
}
"""Browsers show every other curve, BT.709's too, as sRGB's."""


class Cicp(NamedTuple):
    primaries: int
    transfer: int

    @property
    def is_hdr(self) -> bool:
        return self.transfer in (PQ, HLG)

    @property
    def is_srgb(self) -> bool:
        return self.primaries not in _PRIMARIES and self.transfer not in _TO_LINEAR

    def in_srgb(self, colour: np.ndarray) -> np.ndarray:
        """uint8 or uint16 samples, grey or RGB, as uint16 sRGB with reference white as white."""
        levels = np.linspace(0, 1, np.iinfo(colour.dtype).max + 1)
        curve = _TO_LINEAR.get(self.transfer, _from_srgb)(levels).astype(np.float32)
        # In strips, so that the floats stay small.
        strips = [slice(top, top + 64) for top in range(0, len(colour), 64)]
        peak = max(self._light(curve[colour[rows]]).max() for rows in strips) if self.is_hdr else 1
        converted = np.empty(colour.shape, np.uint16)
        for rows in strips:
            light = self._light(curve[colour[rows]])
            light = _tone_mapped(light, peak) if peak > 1 else light
            converted[rows] = _srgb_levels()[np.rint(light.clip(0, 1) * 65535).astype(np.uint16)]
        return converted

    def _light(self, linear: np.ndarray) -> np.ndarray:
        """What a display shows, in sRGB's primaries."""
        is_grey = linear.shape[2] == 1
        if self.transfer == HLG:
            luma = linear if is_grey else (linear @ _BT2020_LUMA)[..., None]
            linear = linear * luma**0.2 * (_HLG_PEAK_NITS / _REFERENCE_WHITE_NITS)
        return linear if is_grey else linear @ _to_srgb_primaries(self.primaries).T


def _tone_mapped(light: np.ndarray, peak: float) -> np.ndarray:
    """Fit all from the knee to `peak` below white. Scaling a pixel as a whole keeps its hue."""
    brightest = light.max(axis=2, keepdims=True).clip(_KNEE)
    above, most = (brightest - _KNEE) / (1 - _KNEE), (peak - _KNEE) / (1 - _KNEE)
    return light * (_KNEE + (1 - _KNEE) * above / (1 + above * (1 - 1 / most))) / brightest


@cache
def _to_srgb_primaries(primaries: int) -> np.ndarray:
    def to_xyz(chromaticities: tuple) -> np.ndarray:
        x, y = np.transpose(chromaticities)
        xyz = np.stack([x, y, 1 - x - y]) / y
        return xyz[:, :3] * np.linalg.solve(xyz[:, :3], xyz[:, 3])

    matrix = np.linalg.solve(to_xyz(_SRGB), to_xyz(_PRIMARIES.get(primaries, _SRGB)))
    return (matrix / matrix.sum(axis=1, keepdims=True)).astype(np.float32)  # White stays white.


@cache
def _srgb_levels() -> np.ndarray:
    levels = np.linspace(0, 1, 65536)
    return np.rint(np.interp(levels, _from_srgb(levels), levels) * 65535).astype(np.uint16)
