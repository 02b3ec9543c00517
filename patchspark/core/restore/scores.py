"""Scores against the truth, by the protocols that the literature uses."""

from dataclasses import dataclass

import numpy as np

from patchspark.core.restore.planes import Floats, luma
from patchspark.imaging.decode import Picture, to_float
from patchspark.imaging.quality import psnr, ssim

_VIDEO_BLACK, _VIDEO_RANGE = 16, 219


@dataclass(frozen=True)
class Score:
    psnr: float
    ssim: float


def score(truth: Picture, estimate: Picture, factor: int | None) -> Score:
    """Score a denoised picture in RGB, or one upscaled by `factor` in luma without its border.

    That luma is a whole number from 16 to 235, but a grey file is scored on its own values.
    """
    height, width = estimate.colour.shape[:2]
    pair = [to_float(truth.on_white()[:height, :width]), to_float(estimate.on_white())]
    if factor is not None:
        pair = [_scored_luma(pixels, factor, grey=truth.colour.shape[2] == 1) for pixels in pair]
    return Score(psnr(*pair), ssim(*pair))


def _scored_luma(pixels: Floats, border: int, *, grey: bool) -> np.ndarray:
    plane = luma(pixels) if grey else np.rint(_VIDEO_BLACK + _VIDEO_RANGE * luma(pixels)) / 255
    return plane[border:-border, border:-border] if min(plane.shape) > 2 * border else plane
