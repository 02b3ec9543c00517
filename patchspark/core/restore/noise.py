"""The noise of one picture: how it is spread over colours, frequencies and brightness."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.fft import dctn, idctn, ifft2
from scipy.ndimage import uniform_filter
from scipy.special import logit

from patchspark.core.restore.compression import compression_of
from patchspark.core.restore.meter import FREQUENCIES, TONES, NoiseReading, read_noise
from patchspark.core.restore.planes import FROM_YCC, TO_YCC, Floats, from_ycc, luma, to_ycc
from patchspark.core.restore.white import measure_grain

_FAINTEST, _FAINTEST_UNREAD = 1 / 255, 4 / 255
_VISIBLE, _STRONG, _LIKELY, _FLAT = 4 / 255, 6 / 255, 0.7, 0.78
_CLEAN_BELOW, _DOUBTFUL_BELOW = -2.5, 0.5  # log odds
_SHARE_WEIGHT, _SLIGHT_SHARE, _USUAL_SHARE, _CERTAIN = 1.5, 0.03, 0.12, 0.95
_MARGINS = np.array([[1.28], [1.35], [1.35]])  # on the measured deviation of luma and chroma
_FLOOR = 0.25  # no band is taken to be much fainter than this share of its channel's strongest
_ROUNDING = 0.35  # the deviation that compression adds, in its steps
_WHITE_TOLERANCE = 1.45
_GRID = 64  # frequencies along a side, for the covariance of a patch


@dataclass(frozen=True)
class WhiteNoise:
    """Independent in every sample, with one standard deviation `level`, for pixels in [0, 1]."""

    level: float
    kind = "white"

    def covariance(self, side: int, channels: int) -> Floats:
        """Of a flattened patch, where the gain is 1."""
        return np.eye(side * side * channels, dtype=np.float32) * np.float32(self.level**2)

    def gain(self, image: Floats) -> Floats:
        """The noise's relative deviation at each pixel."""
        return np.ones(image.shape[:2], np.float32)

    def whiten(self, image: Floats) -> Floats:
        """Filter an image so that its noise is white, with the gain as its deviation."""
        return image / np.float32(self.level)

    def unwhiten(self, image: Floats) -> Floats:
        return image * np.float32(self.level)


@dataclass(frozen=True, eq=False)
class CameraNoise:
    """Correlated between pixels and colours. Its methods are those of `WhiteNoise`."""

    spectrum: Floats
    """The deviation in luma and any chroma at each of the meter's `FREQUENCIES`."""
    gains: Floats
    """At each of the meter's `TONES`. Over the picture, their mean square is 1."""
    rounding: float = 0.0
    """The deviation of the file's own compression error, which is removed with the noise."""
    kind = "camera"

    @property
    def level(self) -> float:
        """The deviation of a sample, averaged over the picture and its channels."""
        power = np.square(_radial(self.spectrum, *[np.linspace(0, 1, _GRID)] * 2)).mean(axis=(0, 1))
        return float(np.sqrt(np.square(from_ycc(np.diag(np.sqrt(power)))).sum() / len(power)))

    def halved(self) -> "CameraNoise":
        """What is left in the picture at half its size."""
        lower = _radial(self.spectrum, np.zeros(1), FREQUENCIES / 2)[0].T
        return CameraNoise(lower / 2, self.gains, self.rounding / 2)

    def covariance(self, side: int, channels: int) -> Floats:
        power = np.square(self._assumed(*[2 * np.abs(np.fft.fftfreq(_GRID))] * 2))
        lags = np.subtract.outer(np.arange(side), np.arange(side))
        between = ifft2(power, axes=(0, 1)).real[lags[:, None, :, None], lags[None, :, None, :]]
        colours = FROM_YCC if channels == 3 else np.ones((1, 1))
        covariance = np.einsum("abcdk,ik,jk->abicdj", between, colours, colours)
        return covariance.reshape(side * side * channels, -1).astype(np.float32)

    def gain(self, image: Floats) -> Floats:
        return np.interp(uniform_filter(luma(image), 7), TONES, self.gains).astype(np.float32)

    def whiten(self, image: Floats) -> Floats:
        return _filtered(to_ycc(image), 1 / self._response(image))

    def unwhiten(self, image: Floats) -> Floats:
        return from_ycc(_filtered(image, self._response(image)))

    def _response(self, image: Floats) -> Floats:
        return self._assumed(*(np.arange(side) / side for side in image.shape[:2]))

    def _assumed(self, down: np.ndarray, across: np.ndarray) -> Floats:
        """Too little filtering costs more than too much, and faint bands are the least certain."""
        spectrum = np.hypot(self.spectrum, self.rounding)
        floor = _FLOOR * spectrum.max(axis=1, keepdims=True)
        return _radial(_MARGINS[: len(floor)] * np.hypot(spectrum, floor), down, across)


Noise = WhiteNoise | CameraNoise


class FoundNoise(NamedTuple):
    noise: Noise
    is_doubtful: bool = False
    """Whether it may be the texture of a clean picture."""


def estimate_noise(
    samples: np.ndarray, visible: np.ndarray | None = None, file: bytes | None = None
) -> FoundNoise | None:
    """The noise in (height, width, 1 or 3) samples from any `file`, or None if they are clean."""
    reading = read_noise(samples, visible)
    grain = measure_grain(samples, visible)
    white = WhiteNoise(grain.level)
    if reading is None:  # So small a picture shows only strong white noise for what it is.
        return FoundNoise(white) if white.level > _FAINTEST_UNREAD else None
    # The more of a picture's fine detail the noise would explain, the less there is to lose.
    evidence = logit(reading.belief) + _SHARE_WEIGHT * np.log(reading.share / _USUAL_SHARE + 1e-9)
    camera = _camera_noise(reading, samples.shape[2])
    noise = white if _is_white(camera, white.level, len(reading.tones)) else camera
    # Visible noise is seldom in doubt. What is, and explains little of the detail, is texture.
    is_suspect = noise.level > _VISIBLE and reading.belief < _LIKELY
    is_texture = is_suspect and reading.share < _SLIGHT_SHARE
    # JPEG takes the colour out of white noise, which the meter then mistakes. But it stays flat.
    is_plain = grain.level > _STRONG and grain.flatness > _FLAT
    if noise.level < _FAINTEST or (not is_plain and (evidence < _CLEAN_BELOW or is_texture)):
        return None
    if noise is camera and (compression := compression_of(samples, file)):
        # The meter leaves that error out. It is limited, since coarse steps mostly yield zeros.
        noise = replace(camera, rounding=min(_ROUNDING * compression.luma.step, camera.level))
    may_be_texture = is_suspect or (reading.share < _USUAL_SHARE and reading.belief < _CERTAIN)
    return FoundNoise(noise, not is_plain and bool(evidence < _DOUBTFUL_BELOW or may_be_texture))


def _camera_noise(reading: NoiseReading, channels: int) -> CameraNoise:
    usual = np.sqrt(np.square(np.interp(reading.tones, TONES, reading.gains)).mean())
    return CameraNoise(reading.spectrum[:channels] * usual, reading.gains / usual)


def _is_white(camera: CameraNoise, level: float, blocks: int) -> bool:
    """Whether white noise of this level explains the reading. It can be measured more exactly."""
    shares = np.linalg.norm(TO_YCC, axis=1)[:, None] if len(camera.spectrum) == 3 else 1
    ratios = camera.spectrum[:, 2:] / (shares * level + 1e-9)
    tolerance = _WHITE_TOLERANCE * (1 + 1 / blocks)  # A reading of few blocks is rough.
    return bool(ratios.max() < tolerance * ratios.min() and 0.6 < ratios.mean() < 1.3)


def _radial(spectrum: np.ndarray, down: np.ndarray, across: np.ndarray) -> Floats:
    """Interpolate each channel's bands over a grid of frequencies."""
    radii = np.linspace(0, np.sqrt(2), 1024)
    table = np.exp([np.interp(radii, FREQUENCIES, np.log(bands)) for bands in spectrum]).T
    places = np.sqrt(np.add.outer(down**2, across**2)) / radii[1]
    return table.astype(np.float32).take(np.rint(places).astype(np.intp), axis=0)


def _filtered(image: Floats, response: np.ndarray) -> Floats:
    return idctn(dctn(image, axes=(0, 1)) * response, axes=(0, 1))
