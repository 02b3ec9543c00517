"""An image as tracing needs it: its luma in full, and a rough copy of its colours."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from patchspark.imaging.encode import to_uint8

_COLOUR_STEP = 2
_CELLS = 4


def luma(pixels: np.ndarray) -> Image.Image:
    return Image.fromarray(to_uint8(pixels)).convert("L")


@dataclass(frozen=True)
class Photo:
    luma: Image.Image
    colours: Image.Image

    @classmethod
    def of(cls, pixels: np.ndarray) -> "Photo":
        image = Image.fromarray(to_uint8(pixels))
        return cls(image.convert("L"), image.reduce(_COLOUR_STEP).convert("YCbCr"))

    def chroma(self, box: np.ndarray) -> np.ndarray:
        """Cb and Cr in a few cells of a box, shape (4, 4, 2), away from its uncertain rim."""
        rim = (box[1] - box[0]) / 10
        (top, left), (bottom, right) = (box[0] + rim) / _COLOUR_STEP, (box[1] - rim) / _COLOUR_STEP
        cells = self.colours.resize(
            (_CELLS, _CELLS), Image.Resampling.BOX, (left, top, right, bottom)
        )
        return np.asarray(cells)[..., 1:] - 128.0
