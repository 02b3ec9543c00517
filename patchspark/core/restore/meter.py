"""The noise meter: a small network that reads a photo's noise from statistics of its blocks.

Texture and a camera's grain can have the same power. They differ in how that power is spread over
frequencies, colours and places, which the meter learnt on simulated cameras.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import dct
from scipy.special import expit

from patchspark.core.restore.networks import attend
from patchspark.core.restore.planes import Floats, to_ycc
from patchspark.imaging.decode import to_float
from patchspark.imaging.layout import grid

BLOCK = 32
TONES = np.array([0, 0.08, 0.2, 0.35, 0.55, 0.8, 1])
"""The brightnesses at which the meter gives the noise's relative strength."""
_MOST_BLOCKS = 1024
_WAVES = dct(np.eye(BLOCK), norm="ortho", axis=0).astype(np.float32)
_RADII = np.hypot(*np.indices((BLOCK, BLOCK)))
_EDGES = np.array([1.2, 2.9, 5, 8, 12, 18, 26, 50])
_BANDS = ((_EDGES[:-1, None, None] <= _RADII) & (_EDGES[1:, None, None] > _RADII)).astype("f4")
_SIZES = _BANDS.sum(axis=(1, 2))
FREQUENCIES = (_BANDS * _RADII).sum(axis=(1, 2)) / _SIZES / BLOCK
"""The middle of each band, as a share of the highest frequency along a row."""
_FINE = slice(2, 5)  # the bands that hold most of a camera's grain
_FLOOR = 0.3  # in levels of 255: what rounding to 8 bits leaves in any band


@dataclass(frozen=True, eq=False)
class NoiseReading:
    belief: float
    """The probability that there is noise."""
    spectrum: Floats
    """Its standard deviation in [0, 1] units, shaped (luma and two chromas, bands)."""
    gains: Floats
    """A factor on that deviation at each of `TONES`."""
    tones: Floats
    """The brightness of each block that was measured."""
    share: float
    """How much of a typical block's fine luma the noise accounts for, from 0 to 1."""


def read_noise(samples: np.ndarray, visible: np.ndarray | None = None) -> NoiseReading | None:
    """Measure (height, width, 1 or 3) samples, if they have a whole block that is visible."""
    blocks = cut_blocks(samples, visible)
    if not len(blocks):
        return None
    rows = describe(blocks)
    belief, spectrum, gains = np.split(attend("meter", rows), [1, -len(TONES)])
    deviations = (np.exp(spectrum).reshape(3, -1) / 255).astype(np.float32)
    tones, gains = rows[:, 0], np.exp(gains)
    noise = np.interp(tones, TONES, gains)[:, None] * deviations[0, _FINE] * 255
    shares = np.square(noise).sum(axis=1) / (band_power(blocks)[:, 0, _FINE].sum(axis=1) + 1e-6)
    return NoiseReading(
        float(expit(belief[0])), deviations, gains, tones, float(shares.clip(0, 1).mean())
    )


def cut_blocks(samples: np.ndarray, visible: np.ndarray | None = None) -> Floats:
    """Evenly spread blocks in levels of 255, shaped (blocks, luma and two chromas, side, side)."""
    height, width, channels = samples.shape
    if min(height, width) < BLOCK:
        return np.empty((0, 3, BLOCK, BLOCK), np.float32)
    step = BLOCK * max(1, round(np.sqrt(height * width / _MOST_BLOCKS) / BLOCK))
    places = grid(np.arange(0, height - BLOCK + 1, step), np.arange(0, width - BLOCK + 1, step))
    blocks = sliding_window_view(samples, (BLOCK, BLOCK, channels))[..., 0, :, :, :][places]
    if visible is not None:
        blocks = blocks[sliding_window_view(visible, (BLOCK, BLOCK))[places].all(axis=(1, 2))]
    planes = np.zeros((len(blocks), 3, BLOCK, BLOCK), np.float32)
    planes[:, :channels] = 255 * to_ycc(to_float(blocks)).transpose(0, 3, 1, 2)
    return planes


def band_power(blocks: Floats) -> Floats:
    """The mean squared coefficient, shaped (blocks, 3, bands)."""
    return _by_band(np.square(_WAVES @ blocks @ _WAVES.T))


def describe(blocks: Floats) -> Floats:
    """A row for each block. Its first value is the block's brightness."""
    spectra = _WAVES @ blocks @ _WAVES.T
    deviation = np.sqrt(_by_band(np.square(spectra))) + _FLOOR
    # Noise fills a block evenly, while an edge leaves most of it quiet.
    typical = np.empty_like(deviation)
    for number, band in enumerate(_BANDS):
        passed = np.abs(_WAVES.T @ (spectra * band) @ _WAVES).reshape(len(blocks), 3, -1)
        typical[..., number] = np.sqrt(passed).mean(axis=2) ** 2 * BLOCK / np.sqrt(_SIZES[number])
    # Detail, unlike noise, has a direction, and shows in luma and chroma at once.
    shared = _by_band(spectra[:, :1] * spectra[:, 1:]) / (deviation[:, :1] * deviation[:, 1:])
    upper = np.sign(np.subtract.outer(np.arange(BLOCK), np.arange(BLOCK))).astype(np.float32)
    slant = _by_band(np.square(spectra[:, :1]) * upper) / deviation[:, :1] ** 2
    means = blocks.mean(axis=(2, 3)) / 255
    columns = [
        means[:, 0],
        4 * np.hypot(means[:, 1], means[:, 2]),
        (np.abs(np.diff(blocks[:, 0])) < 0.01).mean(axis=(1, 2)),
        np.log(deviation) / 2,
        3 * np.log((1.48 * typical + _FLOOR) / deviation),
        2 * np.hypot(shared[:, 0], shared[:, 1]),
        2 * np.abs(slant),
    ]
    return np.hstack([column.reshape(len(blocks), -1) for column in columns], dtype=np.float32)


def _by_band(values: Floats) -> Floats:
    means: Floats = values.reshape(*values.shape[:2], -1) @ _BANDS.reshape(len(_BANDS), -1).T
    return means / _SIZES
