"""Resizing in floating point, and the model of how a small image came from a large one."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from patchspark.core.restore.planes import Floats
from patchspark.core.restore.quantisation import Quantiser


def resize(
    plane: Floats, height: int, width: int, kernel: Image.Resampling = Image.Resampling.BICUBIC
) -> Floats:
    """Resize one plane, anti-aliased when it shrinks. Bicubic is Keys's kernel with a = -0.5."""
    return np.asarray(Image.fromarray(plane).resize((width, height), kernel))


def bicubic(image: Floats, factor: int) -> Floats:
    """Enlarge a (height, width, channels) image by plain interpolation."""
    height, width, channels = image.shape
    planes = [resize(image[..., c], height * factor, width * factor) for c in range(channels)]
    return np.stack(planes, axis=2)


@dataclass(frozen=True, eq=False)
class Small:
    """A plane that was shrunk bicubically, and then perhaps compressed."""

    plane: Floats
    quantiser: Quantiser | None = None

    @property
    def step(self) -> float:
        return self.quantiser.step if self.quantiser else 0.0

    def enlarged(self, factor: int) -> Floats:
        """Enlarge without a prior: bicubic, with the contrast that it loses put back."""
        estimate = resize(self.plane, *(side * factor for side in self.plane.shape))
        small = Small(self.plane)
        return small.back_project(small.back_project(estimate))

    def back_project(self, estimate: Floats) -> Floats:
        """Correct a large plane so that shrinking it agrees better with this one."""
        shrunk = resize(estimate, *self.plane.shape)
        wanted = self.quantiser.project(shrunk, self.plane) if self.quantiser else self.plane
        return estimate + resize(wanted - shrunk, *estimate.shape)
