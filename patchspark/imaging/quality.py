"""How close a picture is to the truth.

Both scores take samples of one shape: integers, or floats in [0, 1].
"""

import numpy as np

from patchspark.imaging.decode import to_float

MAX_PSNR = 100.0
"""The score of identical pictures, since JSON has no infinity."""

_WINDOW, _STRIP = 7, 128


def psnr(truth: np.ndarray, estimate: np.ndarray) -> float:
    """Peak signal-to-noise ratio in decibels."""
    strips = [slice(top, top + _STRIP) for top in range(0, len(truth), _STRIP)]
    gaps = (_floats(truth[rows]) - _floats(estimate[rows]) for rows in strips)
    error = sum(np.square(gap).sum(dtype=np.float64) for gap in gaps) / truth.size
    return float(-10 * np.log10(max(error, 10 ** (-MAX_PSNR / 10))))


def ssim(truth: np.ndarray, estimate: np.ndarray) -> float:
    """Mean structural similarity (Wang et al., 2004) over 7x7 windows and over channels."""
    from skimage.metrics import structural_similarity

    if min(truth.shape[:2]) < _WINDOW:
        short = [(0, max(0, _WINDOW - side)) for side in truth.shape[:2]] + [(0, 0)]
        truth, estimate = (np.pad(np.atleast_3d(p), short, "symmetric") for p in (truth, estimate))
    # In strips, because the whole picture would take a dozen float copies.
    tops = range(0, len(truth) - _WINDOW + 1, _STRIP)
    strips = [
        [np.atleast_3d(picture[top : top + _STRIP + _WINDOW - 1]) for picture in (truth, estimate)]
        for top in tops
    ]
    scores = [
        structural_similarity(*map(_floats, pair), channel_axis=2, data_range=1) for pair in strips
    ]
    return float(np.average(scores, weights=[len(pair[0]) - _WINDOW + 1 for pair in strips]))


def _floats(strip: np.ndarray) -> np.ndarray:
    return strip if strip.dtype.kind == "f" else to_float(strip)
