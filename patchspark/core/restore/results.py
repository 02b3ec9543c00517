"""What `upscale` and `denoise` return."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from patchspark.core.restore.prior import Prior
from patchspark.core.restore.scores import Score
from patchspark.result import Result


@dataclass(frozen=True, eq=False)
class RestoredImage:
    image: str
    """The input's label."""
    height: int
    width: int
    file: str | None = None
    """Where the result was written, if an output folder was given."""
    pixels: np.ndarray | None = field(default=None, repr=False)
    """Otherwise the result itself, in sRGB, with the input's channels and kind of sample."""
    noise: float | None = None
    """The standard deviation that `denoise` removed, on the 0 to 255 scale."""
    noise_kind: str | None = None
    """`camera`, `white`, or `none` for a clean image, which is left as it is."""
    jpeg_quality: int | None = None
    """The compression that `upscale` allowed for, on libjpeg's scale."""
    reduction: str | None = None
    """How `upscale` judged that the input was shrunk: one of `reduction.KINDS`."""
    notice: str | None = None
    score: Score | None = None
    baseline: Score | None = None
    """The score of the noisy input, or of its bicubic enlargement."""

    @property
    def summary(self) -> dict[str, Any]:
        plain = {k: v for k, v in vars(self).items() if isinstance(v, str | int | float)}
        return plain | mean_scores([self])


@dataclass(frozen=True, eq=False)
class Restoration(Result):
    """The restored images, in the order of their inputs, without those that could not be read."""

    images: list[RestoredImage] = field(repr=False)
    prior: Prior = field(repr=False)
    """Pass it as `prior=` to restore more images without learning again."""
    seconds: dict[str, float] = field(repr=False)


def mean_scores(images: list[RestoredImage]) -> dict[str, float]:
    """Fields for a summary, if the truth was given."""
    rows = [
        (image.score.psnr, image.score.ssim, image.baseline.psnr, image.baseline.ssim)
        for image in images
        if image.score and image.baseline
    ]
    names = ("psnr", "ssim", "baseline_psnr", "baseline_ssim")
    return dict(zip(names, np.mean(rows, axis=0).tolist(), strict=True)) if rows else {}
