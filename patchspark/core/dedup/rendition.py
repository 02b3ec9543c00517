"""The pixels on which candidates are checked."""

from dataclasses import dataclass
from functools import cached_property
from posixpath import basename, splitext

import numpy as np

from patchspark.core.dedup.exposure import Exposure
from patchspark.core.dedup.kernels.pixels import split_colours
from patchspark.core.keypoints.sampling import Octaves, octaves_of
from patchspark.corpus.reader import ImageRecord
from patchspark.imaging.decode import decode_reduced
from patchspark.imaging.density import header_of
from patchspark.imaging.resave import has_several_frames

USUAL_SIDE, PRINT_SIDE = 640, 1400
"""A picture is halved while its longer side stays at least this. Print needs more."""


@dataclass(frozen=True)
class Rendition:
    """One picture, reduced, and what its file says of it."""

    luma: Octaves
    chroma: list[Octaves]
    reduction: int
    bytes_per_pixel: float
    has_more_frames: bool
    """Whether it is the first of an animation, or of a file of several pages."""
    has_palette: bool
    exposure: Exposure
    stem: str
    """Its file's name, without the folder and the extension."""

    @classmethod
    def of(cls, image: ImageRecord, side: int) -> "Rendition":
        reduced, header = decode_reduced(image.content, side), header_of(image.content)
        planes = np.empty((3, *reduced.pixels.shape[:2]), np.uint8)
        split_colours(reduced.pixels.flatten(), *planes.reshape(3, -1))
        luma, *chroma = map(octaves_of, planes)
        return cls(
            luma,
            chroma,
            reduced.reduction,
            bytes_per_pixel=len(image.content) / (reduced.width * reduced.height),
            has_more_frames=has_several_frames(image.content),
            has_palette=header.mode == "P",
            exposure=Exposure.of(header),
            stem=splitext(basename(image.source))[0],
        )

    @cached_property
    def blockiness(self) -> float:
        """How much larger the steps are between JPEG's blocks than inside them: 1 if not at all.

        A mirrored, turned or cropped copy still shows the blocks, so they are sought at any offset.
        """
        period, luma = 8 // self.reduction, self.luma.luma
        if period < 2 or min(luma.shape) < 64:
            return 1.0
        ratios = []
        for lines in (luma[::3], luma.T[::3]):
            steps = np.abs(np.diff(lines.astype(np.int16))).clip(0, 16).mean(axis=0) + 0.1
            by_offset = steps[: len(steps) // period * period].reshape(-1, period).mean(axis=0)
            ratios.append(by_offset.max() / by_offset.min())
        return float(np.mean(ratios))
