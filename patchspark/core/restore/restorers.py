"""The two restorers, from a decoded picture to a restored one."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.ndimage import distance_transform_edt

from patchspark.core.restore.cascade import Cascade
from patchspark.core.restore.clipping import is_clipped, unclip_mean, unclip_samples
from patchspark.core.restore.groups import Grouping, refine
from patchspark.core.restore.mixture import SIDE, Mixture
from patchspark.core.restore.noise import estimate_noise
from patchspark.core.restore.planes import Floats
from patchspark.core.restore.resampling import bicubic, consistent_enlargement, luma
from patchspark.core.restore.tiles import Tiling, in_tiles
from patchspark.errors import InputError
from patchspark.imaging.decode import Picture
from patchspark.progress import Advance

_UPSCALE_TILING = Tiling(side=256, margin=12)
_DENOISE_TILING = Tiling(side=640, margin=20, multiple=20)
# The second round's guide is smoother than the truth, so it is told of less noise than there is.
_ROUNDS = (
    Grouping(side=7, step=5, size=64, strength=1.2),
    Grouping(side=5, step=4, size=48, strength=0.65),
)
_NEGLIGIBLE_NOISE = 0.5 / 255


@dataclass(frozen=True)
class Restored:
    picture: Picture
    noise: float | None = None
    """The standard deviation that was removed, on the 0 to 255 scale."""


def upscale_picture(cascade: Cascade, picture: Picture, workers: int, advance: Advance) -> Restored:
    """Enlarge luma with the cascade, and interpolate colour and alpha."""
    tiling = replace(_UPSCALE_TILING, factor=cascade.factor)
    colour = in_tiles(
        partial(_enlarge, cascade), _visible_colour(picture), tiling, workers, advance
    )
    alpha = None
    if picture.alpha is not None:
        alpha = _interpolate(picture.alpha[..., None], cascade.factor)[..., 0]
    return Restored(replace(picture, colour=colour, alpha=alpha))


def interpolate_picture(picture: Picture, factor: int) -> Picture:
    """Enlarge by bicubic interpolation alone: the baseline of an upscaler."""
    alpha = (
        None if picture.alpha is None else _interpolate(picture.alpha[..., None], factor)[..., 0]
    )
    return replace(picture, colour=_interpolate(_visible_colour(picture), factor), alpha=alpha)


def denoise_picture(
    mixture: Mixture, noise: float | None, picture: Picture, workers: int, advance: Advance
) -> Restored:
    """Remove white Gaussian noise of `noise` levels out of 255, or of an estimated strength."""
    colour = _visible_colour(picture)
    # Grey stored as colour has the same noise in each channel, which a colour model would keep.
    if _is_grey(colour):
        colour, mixture = colour[..., :1], mixture.grey
    elif not mixture.has_colour:
        raise InputError(
            "the prior was learnt from grey images alone, and would drain its colour:"
            " learn one from colour photos"
        )
    if noise is None:
        noise = 255 * estimate_noise(colour, None if picture.alpha is None else picture.alpha > 0)
    clean = partial(_denoise, mixture, noise / 255, is_clipped(colour))
    colour = in_tiles(clean, colour, _DENOISE_TILING, workers, advance)
    if colour.shape != picture.colour.shape:
        colour = np.repeat(colour, 3, axis=2)
    return Restored(replace(picture, colour=colour), noise)


def _is_grey(colour: np.ndarray) -> bool:
    return bool((colour == colour[..., :1]).all())


def _enlarge(cascade: Cascade, small: Floats) -> Floats:
    brightness = luma(small)
    enlarged = cascade.enlarge(brightness)[..., None]
    if small.shape[2] == 1:
        return enlarged
    tints = [consistent_enlargement(small[..., c] - brightness, cascade.factor) for c in range(3)]
    return enlarged + np.stack(tints, axis=2)


def _interpolate(samples: np.ndarray, factor: int) -> np.ndarray:
    tiling = replace(_UPSCALE_TILING, factor=factor)
    return in_tiles(partial(bicubic, factor=factor), samples, tiling, 1, lambda done: None)


def _denoise(mixture: Mixture, noise: float, clipped: bool, noisy: Floats) -> Floats:
    if noise < _NEGLIGIBLE_NOISE:
        return noisy
    height, width, _ = noisy.shape
    short = [(0, max(0, SIDE - length)) for length in (height, width)]
    noisy = np.pad(noisy, [*short, (0, 0)], mode="symmetric")
    estimate = mixture.filter(noisy, noise)
    if clipped:
        estimate = unclip_mean(estimate, noise)
    for grouping in _ROUNDS:
        samples = unclip_samples(noisy, estimate, noise) if clipped else noisy
        estimate = refine(samples, estimate, noise, grouping)
    return estimate[:height, :width]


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
