"""The two restorers, from a decoded picture to a restored one."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import numpy as np
from scipy.ndimage import distance_transform_edt

from patchspark.core.restore.cascade import Upscaler
from patchspark.core.restore.clipping import is_clipped
from patchspark.core.restore.compression import compression_of
from patchspark.core.restore.denoiser import Denoiser
from patchspark.core.restore.enlarger import enlarged
from patchspark.core.restore.mixture import Mixture
from patchspark.core.restore.noise import FoundNoise, WhiteNoise, estimate_noise
from patchspark.core.restore.planes import fewest_channels
from patchspark.core.restore.prior import Prior
from patchspark.core.restore.reduction import KINDS, reduction_odds
from patchspark.core.restore.resampling import bicubic
from patchspark.core.restore.tiles import Tiling, in_tiles
from patchspark.errors import InputError
from patchspark.imaging.decode import Picture, to_float
from patchspark.progress import Advance

# Every tile starts at the same place in a JPEG's blocks.
_UPSCALE_TILING = Tiling(side=384, margin=16, multiple=16)
_DENOISE_TILING = Tiling(side=1008, margin=24, multiple=12)
_HARMLESS = 2.4 / 255  # a root mean square change that, with rounding, keeps above 40 dB
_AS_WHITE = 1.5  # about how much stronger `--noise` must be to remove coarser grain
_STRIP = 256


@dataclass(frozen=True)
class Restored:
    picture: Picture
    findings: dict[str, Any]
    """What was learnt about the input, as fields of its `RestoredImage`."""


@dataclass(frozen=True)
class Upscaling:
    factor: int
    verb = "upscale"

    def __call__(
        self, prior: Prior, picture: Picture, file: bytes | None, workers: int, advance: Advance
    ) -> Restored:
        """Enlarge colour with the prior, and interpolate alpha."""
        colour = _visible_colour(picture)
        compression = compression_of(colour, file)
        odds = reduction_odds(colour, compression, self.factor)
        enlarge = partial(enlarged, cast(Upscaler, prior.model), compression, odds)
        # The network would tint grey that is stored as colour.
        colour = in_tiles(enlarge, fewest_channels(colour), self._tiling, workers, advance)
        findings = {
            "reduction": KINDS[odds.argmax()],
            "jpeg_quality": compression and compression.quality,
        }
        return Restored(replace(_recoloured(picture, colour), alpha=self._alpha(picture)), findings)

    def baseline(self, picture: Picture) -> Picture:
        """Enlarge by bicubic interpolation alone."""
        colour = self._interpolated(_visible_colour(picture))
        return replace(picture, colour=colour, alpha=self._alpha(picture))

    @property
    def _tiling(self) -> Tiling:
        return replace(_UPSCALE_TILING, factor=self.factor)

    def _alpha(self, picture: Picture) -> np.ndarray | None:
        alpha = picture.alpha
        return None if alpha is None else self._interpolated(alpha[..., None])[..., 0]

    def _interpolated(self, samples: np.ndarray) -> np.ndarray:
        return in_tiles(partial(bicubic, factor=self.factor), samples, self._tiling, 1, unheeded)


@dataclass(frozen=True)
class Denoising:
    noise: float | None
    """The level of white noise out of 255, or None to measure each picture's own."""
    verb = "denoise"
    factor = None

    def __call__(
        self, prior: Prior, picture: Picture, file: bytes | None, workers: int, advance: Advance
    ) -> Restored:
        # Grey stored as colour has the same noise in each channel, which a colour model would keep.
        colour, mixture = fewest_channels(_visible_colour(picture)), cast(Mixture, prior.model)
        if colour.shape[2] == 1:
            mixture = mixture.grey
        elif not mixture.has_colour:
            raise InputError(
                "the prior was learnt from grey images alone, and would drain its colour:"
                " learn one from colour photos"
            )
        if self.noise is None:
            visible = None if picture.alpha is None else picture.alpha > 0
            found = estimate_noise(colour, visible, file)
        else:
            found = FoundNoise(WhiteNoise(self.noise / 255)) if self.noise else None
        if found is None:
            advance(colour.shape[0] * colour.shape[1] / 1e6)
            return Restored(picture, {"noise": 0.0, "noise_kind": "none"})
        noise, given = found.noise, colour
        denoiser = Denoiser(mixture, noise, is_clipped(given))
        colour = in_tiles(denoiser, given, _DENOISE_TILING, workers, advance)
        findings = {"noise": self.noise or 255 * noise.level, "noise_kind": noise.kind}
        if found.is_doubtful and _hold_back(colour, given):
            findings["notice"] = (
                "its grain may be texture, so only a little was removed;"
                f" for more, try --noise {_AS_WHITE * 255 * noise.level:.0f}"
            )
        return Restored(_recoloured(picture, colour), findings)

    def baseline(self, picture: Picture) -> Picture:
        return picture


Restorer = Upscaling | Denoising


def unheeded(progress: float) -> None:
    """An `Advance` for work that no bar shows."""


def _hold_back(result: np.ndarray, given: np.ndarray) -> bool:
    """Move `result` back towards `given` until the change is harmless, if it is not so already."""
    strips = [np.s_[top : top + _STRIP] for top in range(0, len(given), _STRIP)]
    total = sum(np.square(to_float(result[at]) - to_float(given[at])).sum() for at in strips)
    share = _HARMLESS / np.sqrt(total / given.size + 1e-20)
    for at in strips if share < 1 else ():
        blend = share * result[at] + (1 - share) * given[at]
        result[at] = blend if result.dtype.kind == "f" else np.rint(blend)
    return bool(share < 1)


def _recoloured(picture: Picture, colour: np.ndarray) -> Picture:
    """Grey that came in three channels goes back in three."""
    is_fewer = colour.shape[2] < picture.colour.shape[2]
    return replace(picture, colour=np.repeat(colour, 3, axis=2) if is_fewer else colour)


def _visible_colour(picture: Picture) -> np.ndarray:
    """Give transparent pixels the nearest visible colour, so that theirs cannot bleed out."""
    if picture.alpha is None or picture.alpha.all():
        return picture.colour
    if not picture.alpha.any():
        return np.zeros_like(picture.colour)
    nearest = distance_transform_edt(
        picture.alpha == 0, return_distances=False, return_indices=True
    )
    return picture.colour[tuple(nearest)]
