"""The pixels on which candidates are checked."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from PIL import Image

from patchspark.core.keypoints.sampling import Octaves, octaves_of
from patchspark.imaging.decode import decode_reduced
from patchspark.imaging.resave import has_several_frames

USUAL_SIDE, PRINT_SIDE = 640, 1400
"""A picture is halved while its longer side stays at least this. Print needs more."""


@dataclass(frozen=True)
class Rendition:
    """One picture, reduced."""

    colour: Image.Image
    """In YCbCr."""
    reduction: int
    bytes_per_pixel: float
    has_more_frames: bool
    """Whether it is the first of an animation, or of a file of several pages."""

    @classmethod
    def of(cls, content: bytes, side: int) -> "Rendition":
        reduced = decode_reduced(content, side)
        colour = Image.fromarray(reduced.pixels).convert("YCbCr")
        size = len(content) / (reduced.width * reduced.height)
        return cls(colour, reduced.reduction, size, has_several_frames(content))

    @cached_property
    def luma(self) -> Octaves:
        return octaves_of(np.asarray(self.colour.getchannel(0)))

    @cached_property
    def chroma(self) -> list[Octaves]:
        return [octaves_of(np.asarray(self.colour.getchannel(band))) for band in (1, 2)]

    @cached_property
    def blockiness(self) -> float:
        """How much larger the steps are between JPEG's blocks than inside them: 1 if not at all."""
        period, luma = 8 // self.reduction, self.luma.luma[::3].astype(np.int16)
        if period < 2 or luma.shape[1] < 64:
            return 1.0
        steps = np.abs(np.diff(luma)).clip(0, 16).mean(axis=0) + 0.1
        return float(steps[period - 1 :: period].mean() / steps[period // 2 - 1 :: period].mean())
