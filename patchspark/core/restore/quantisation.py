"""What a JPEG says about one plane: each DCT coefficient lies within half a step of its value."""

from dataclasses import dataclass

import numpy as np
from scipy.fft import dct

from patchspark.core.restore.planes import Floats

BLOCK = 8
_WAVES = dct(np.eye(BLOCK), norm="ortho", axis=0)
_TRANSFORM = np.kron(_WAVES, _WAVES).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Quantiser:
    steps: Floats
    """Shaped (8, 8), for pixels in [0, 1]."""
    offset: tuple[int, int] = (0, 0)
    """How far into its block the plane's first pixel lies."""

    @property
    def step(self) -> float:
        """The typical step of the low frequencies, which hold most of a picture."""
        return float(self.steps[:3, :3].mean())

    def project(self, estimate: Floats, observed: Floats, reach: float = 0.45) -> Floats:
        """Move an estimate of the plane to within `reach` steps of what the file holds."""
        limits = reach * self.steps.ravel()
        excess = to_blocks(estimate - observed, self.offset)
        # Softly, since the truth is seldom at the very end of its interval.
        allowed = excess / np.sqrt(np.sqrt(1 + np.square(np.square(excess / limits))))
        return observed + from_blocks(allowed, self.offset, observed.shape)


def to_blocks(plane: Floats, offset: tuple[int, int]) -> Floats:
    """The DCT of each block, shaped (rows, columns, 64). Edges are continued as JPEG does."""
    margins = [(offset[axis], -(offset[axis] + plane.shape[axis]) % BLOCK) for axis in (0, 1)]
    padded = np.pad(plane, margins, mode="edge")
    rows, columns = (side // BLOCK for side in padded.shape)
    blocks = padded.reshape(rows, BLOCK, columns, BLOCK).swapaxes(1, 2).reshape(-1, BLOCK**2)
    return (blocks @ _TRANSFORM.T).reshape(rows, columns, -1)


def whole_blocks(plane: Floats, offset: tuple[int, int]) -> Floats:
    """The coefficients of the blocks that no edge cuts, a row for each."""
    inner = plane[-offset[0] % BLOCK :, -offset[1] % BLOCK :]
    rows, columns = (side // BLOCK * BLOCK for side in inner.shape)
    if not (rows and columns):
        return np.zeros((1, BLOCK**2), np.float32)
    return to_blocks(inner[:rows, :columns], (0, 0)).reshape(-1, BLOCK**2)


def from_blocks(blocks: Floats, offset: tuple[int, int], shape: tuple[int, ...]) -> Floats:
    """The inverse of `to_blocks`."""
    rows, columns, _ = blocks.shape
    pixels = (blocks.reshape(-1, BLOCK**2) @ _TRANSFORM).reshape(rows, columns, BLOCK, BLOCK)
    plane = pixels.swapaxes(1, 2).reshape(rows * BLOCK, -1)
    return plane[offset[0] :, offset[1] :][: shape[0], : shape[1]]
