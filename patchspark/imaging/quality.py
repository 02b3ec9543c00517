"""How close a picture is to the truth. Both take floats in [0, 1] of the same shape."""

import numpy as np

MAX_PSNR = 100.0
"""The score of identical pictures, since JSON has no infinity."""


def psnr(truth: np.ndarray, estimate: np.ndarray) -> float:
    """Peak signal-to-noise ratio in decibels."""
    error = np.mean(np.square(truth - estimate), dtype=np.float64)
    return float(-10 * np.log10(max(error, 10 ** (-MAX_PSNR / 10))))


def ssim(truth: np.ndarray, estimate: np.ndarray) -> float:
    """Mean structural similarity (Wang et al., 2004) over 7x7 windows and over channels."""
    from skimage.metrics import structural_similarity

    def widened(picture: np.ndarray) -> np.ndarray:
        short = [(0, max(0, 7 - side)) for side in picture.shape[:2]]
        return np.pad(np.atleast_3d(picture), [*short, (0, 0)], mode="symmetric")

    score = structural_similarity(widened(truth), widened(estimate), channel_axis=2, data_range=1)
    return float(score)
