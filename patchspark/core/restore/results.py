"""What `upscale` and `denoise` return."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from patchspark.core.restore.prior import Prior
from patchspark.core.restore.scores import Score


@dataclass(frozen=True, eq=False)
class RestoredImage:
    image: str
    """The input's label."""
    height: int
    width: int
    file: str | None = None
    """Where the result was written, if an output folder was given."""
    pixels: np.ndarray | None = None
    """Otherwise the result itself, with the input's channels and kind of sample."""
    noise: float | None = None
    """The standard deviation that `denoise` removed, on the 0 to 255 scale."""
    score: Score | None = None
    baseline: Score | None = None
    """The score of the noisy input, or of its bicubic enlargement."""

    @property
    def summary(self) -> dict[str, Any]:
        fields = {
            "image": self.image,
            "file": self.file,
            "width": self.width,
            "height": self.height,
            "noise": self.noise,
        }
        known: dict[str, Any] = {key: value for key, value in fields.items() if value is not None}
        return known | _score_fields([self])


@dataclass(frozen=True, eq=False)
class Restoration:
    images: list[RestoredImage]
    prior: Prior
    """Pass it as `prior=` to restore more images without learning again."""
    seconds: dict[str, float]

    @property
    def summary(self) -> dict[str, Any]:
        return {
            "images": [image.summary for image in self.images],
            **_score_fields(self.images),
            "prior": dict(self.prior.origin),
            "seconds": self.seconds,
        }


def _score_fields(images: list[RestoredImage]) -> dict[str, float]:
    """The mean scores, if the truth was given."""
    rows = [
        (image.score.psnr, image.score.ssim, image.baseline.psnr, image.baseline.ssim)
        for image in images
        if image.score and image.baseline
    ]
    names = ("psnr", "ssim", "baseline_psnr", "baseline_ssim")
    return dict(zip(names, np.mean(rows, axis=0).tolist(), strict=True)) if rows else {}
