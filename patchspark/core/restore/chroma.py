"""Enlarging colour. Its edges are those of luma, which a file holds in far more detail.

Chroma is modelled as a linear function of luma in each small area, as in He, Sun and Tang's guided
filter (ECCV 2010), and then made to agree with what the file says about it.
"""

import numpy as np
from scipy.ndimage import gaussian_filter

from patchspark.core.restore.compression import Compression, pooled, stored_chroma
from patchspark.core.restore.planes import Floats
from patchspark.core.restore.resampling import Small, resize

_RADIUS = 1.0  # of an area, in pixels of the small image
# Under JPEG an area is this many stored samples wide at the step below, and wider at coarser ones.
_JPEG_RADIUS, _JPEG_STEP = 0.6, 10 / 255
_RIDGE = 0.012**2  # luma that varies less than this says little about chroma
_ROUNDS = 3
_REACH = 0.22  # in steps. The lines are a rough model, so they may not stray far from the file.
_BAND, _BOOST = (0.75, 2.0), 0.3
_SHARE = 0.6  # of luma's new detail that chroma follows


def enlarge_chroma(chroma: Floats, guide: Floats, compression: Compression | None) -> Floats:
    """Bring (height, width, 2) chroma to the size of the enlarged luma plane `guide`."""
    shape = chroma.shape[:2]
    small_guide = resize(guide, *shape)
    planes = [np.ascontiguousarray(chroma[..., channel]) for channel in (0, 1)]
    if compression and compression.chroma:
        planes = [
            _decompressed(plane, small_guide, compression, n) for n, plane in enumerate(planes)
        ]
    detail = guide - Small(small_guide).enlarged(len(guide) // shape[0])
    return np.stack([_enlarged(plane, small_guide, detail) for plane in planes], axis=2)


def _enlarged(plane: Floats, small_guide: Floats, detail: Floats) -> Floats:
    slope, _ = _local_line(plane, small_guide, _RADIUS)
    smooth = Small(plane).enlarged(len(detail) // len(plane))
    return smooth + _SHARE * resize(slope, *detail.shape) * detail


def _decompressed(plane: Floats, guide: Floats, compression: Compression, channel: int) -> Floats:
    cell, phase, quantiser = compression.sampling, compression.phase, compression.chroma[channel]
    stored = stored_chroma(plane, cell, phase)
    radius = _JPEG_RADIUS * np.array(cell) * np.sqrt(quantiser.step / _JPEG_STEP)
    for _ in range(_ROUNDS):
        slope, intercept = _local_line(plane, guide, radius)
        plane = slope * guide + intercept
        samples = pooled(plane, cell, phase)
        change = quantiser.project(samples, stored, _REACH) - samples
        spread = resize(change, *np.multiply(change.shape, cell).tolist())
        plane = plane + spread[phase[0] :, phase[1] :][: len(plane), : plane.shape[1]]
    # Along a subsampled axis, the finest detail is mostly error, and the next finest is too faint.
    spacing = np.subtract(cell, 1)
    fine, coarse = (gaussian_filter(plane, width * spacing) for width in _BAND)
    return fine + _BOOST * (plane - coarse)


def _local_line(plane: Floats, guide: Floats, radius: float | np.ndarray) -> tuple[Floats, Floats]:
    """The slope and the intercept of chroma against luma around each pixel."""

    def mean(values: np.ndarray) -> Floats:
        return gaussian_filter(values, radius, truncate=2.5)

    brightness, tint = mean(guide), mean(plane)
    variance = mean(guide * guide) - brightness * brightness
    slope = (mean(guide * plane) - brightness * tint) / (variance + _RIDGE)
    return mean(slope), mean(tint - slope * brightness)
