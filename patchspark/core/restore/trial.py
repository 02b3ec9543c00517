"""Whether a learnt prior suits the user's images better than the built-in one does."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from patchspark.core.restore.planes import Floats, fewest_channels
from patchspark.core.restore.previews import busiest_corner, part
from patchspark.core.restore.prior import Prior, builtin_prior
from patchspark.core.restore.resampling import resize
from patchspark.core.restore.restorers import Denoising, Restorer, Upscaling, unheeded
from patchspark.imaging.decode import Picture, to_float
from patchspark.imaging.encode import to_uint8
from patchspark.imaging.inputs import InputImage
from patchspark.imaging.quality import psnr

_IMAGES, _SIDE, _SMALLEST_SIDE = 4, 384, 24
_NOISE = 25


def against_builtin(
    prior: Prior, factor: int | None, images: Sequence[InputImage], are_clean: bool
) -> dict[str, Any] | None:
    """Damage crops of a few images, and restore them with both priors. None if all are tiny."""
    restorer: Restorer = Upscaling(factor) if factor else Denoising(_NOISE)
    scores = []
    for image in images[:: -(-len(images) // _IMAGES)]:
        picture = image.picture()
        top, left = busiest_corner(picture, _SIDE)
        truth = to_float(part(picture, np.s_[top : top + _SIDE, left : left + _SIDE]))
        truth = fewest_channels(truth)
        if min(truth.shape[:2]) < _SMALLEST_SIDE:
            continue
        if not are_clean:
            truth = _reduced(truth, 2)  # which washes out the input's own noise or blocks
        if factor:
            truth = truth[: len(truth) // factor * factor, : truth.shape[1] // factor * factor]
            given = to_uint8(_reduced(truth, factor))
        else:
            given = truth + np.random.default_rng(0).normal(0, _NOISE / 255, truth.shape)
        results = (
            restorer(each, Picture(given, None, "array"), None, 1, unheeded).picture.colour
            for each in (prior, builtin_prior(factor))
        )
        scores.append([psnr(truth, to_float(result)) for result in results])
    if not scores:
        return None
    learnt, builtin = np.mean(scores, axis=0).tolist()
    return {
        "images": len(scores),
        "psnr": learnt,
        "builtin_psnr": builtin,
        "gain": learnt - builtin,
    }


def _reduced(pixels: Floats, factor: int) -> Floats:
    height, width = (side // factor for side in pixels.shape[:2])
    planes = [resize(plane, height, width) for plane in pixels.transpose(2, 0, 1)]
    return np.stack(planes, axis=2).clip(0, 1)
