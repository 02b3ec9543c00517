"""Removing a known noise from one tile."""

import numpy as np
from scipy.fft import dctn, idctn, next_fast_len

from patchspark.core.restore.clipping import unclip_mean, unclip_samples
from patchspark.core.restore.groups import Grouping, refine
from patchspark.core.restore.mixture import Mixture
from patchspark.core.restore.noise import CameraNoise, Noise, WhiteNoise
from patchspark.core.restore.planes import Floats

# The second round's guide is smoother than the truth, so it is told of less noise than there is.
_ROUNDS = (
    Grouping(side=4, step=3, size=48, strength=1.3, enough=5),
    Grouping(side=6, step=4, size=64, strength=0.75, enough=7),
)
# Where coarser scales do part of the work, fewer groups lose next to nothing.
_SPARSE_ROUNDS = (
    Grouping(side=4, step=4, size=48, strength=1.3, enough=3),
    Grouping(side=6, step=5, size=64, strength=0.75, enough=4),
)
_ONWARD = 0.15  # the rounds keep some errors of the first estimate, so the result moves on from it
_SMALLEST_SIDE = 16
_HALVINGS = 2
_HANDOVER = 0.9  # the share of its own frequencies up to which a halved picture has a say


class Denoiser:
    """`clipped` says that the samples stop at black and white, which biases strong noise.

    A camera's blotches are wider than a patch, so they are removed from the picture at half and a
    quarter of its size, as in Facciolo, Pierazzo and Morel (SIAM J. Imaging Sci. 2017).
    """

    def __init__(
        self, mixture: Mixture, noise: Noise, clipped: bool, halvings: int = _HALVINGS
    ) -> None:
        self._filter, self._noise = mixture.filter_for(noise), noise
        self._clipped = clipped and isinstance(noise, WhiteNoise)
        self._coarser = None
        if halvings and isinstance(noise, CameraNoise):
            self._coarser = Denoiser(mixture, noise.halved(), clipped, halvings - 1)

    def __call__(self, noisy: Floats) -> Floats:
        noise, (height, width, _) = self._noise, noisy.shape
        # Most lengths are slow to transform, and odd ones cannot be halved.
        halves = (-(-max(side, _SMALLEST_SIDE) // 2) for side in (height, width))
        extra = [2 * next_fast_len(half) for half in halves] - np.array([height, width])
        noisy = np.pad(noisy, [(0, extra[0]), (0, extra[1]), (0, 0)], mode="symmetric")
        gain = noise.gain(noisy)
        estimate = self._filter(noisy, gain)
        if self._clipped:
            estimate = unclip_mean(estimate, noise.level)
        samples, guide = noise.whiten(noisy), noise.whiten(estimate)
        for grouping in _SPARSE_ROUNDS if self._coarser else _ROUNDS:
            if self._clipped:
                samples = noise.whiten(unclip_samples(noisy, noise.unwhiten(guide), noise.level))
            guide = refine(samples, guide, np.square(gain), grouping)
        result = noise.unwhiten(guide)
        if self._coarser:
            result = _merged(result + _ONWARD * (result - estimate), self._coarser(_halved(noisy)))
        return result[:height, :width]


def _halved(image: Floats) -> Floats:
    spectrum = dctn(image, axes=(0, 1), norm="forward")
    return idctn(spectrum[: len(image) // 2, : image.shape[1] // 2], axes=(0, 1), norm="forward")


def _merged(fine: Floats, coarse: Floats) -> Floats:
    """Take the low frequencies from the picture at half the size."""
    spectrum, low = (dctn(image, axes=(0, 1), norm="forward") for image in (fine, coarse))
    down, across = (np.arange(side) / side / _HANDOVER for side in coarse.shape[:2])
    share = (2 - 2 * np.hypot(down[:, None], across)).clip(0, 1)[..., None]
    corner = spectrum[: len(down), : len(across)]
    corner += share * (low - corner)
    return idctn(spectrum, axes=(0, 1), norm="forward")
