"""`predict`: one of patch size, patch count and quality from the other two."""

import logging
import math
from dataclasses import dataclass
from typing import Any

from patchspark.core.study.caveats import prediction_caveats
from patchspark.core.study.model import PAPER, StudyModel
from patchspark.core.study.model_file import read_model
from patchspark.errors import InputError
from patchspark.options.study import Question
from patchspark.result import Result
from patchspark.storage.location import PathLike

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Prediction(Result):
    patch_size: float
    """Not always whole, so that the three directions invert each other."""
    patches: float
    quality: float
    images: float
    """The patches, as images like those that the model was measured on."""
    patches_per_image: float
    notices: list[str]
    whole_patch_size: int
    """The largest size that can be searched and is no larger than `patch_size`."""


def predict(
    *,
    patch_size: float | None = None,
    patches: float | None = None,
    quality: float | None = None,
    images: float | None = None,
    model: StudyModel | PathLike | None = None,
) -> Prediction:
    """Solve `quality = 1 - 1 / (a ln patches + b)` for the one that is not given.

    `quality` is the SSIM of a reconstruction, and `images` may stand for `patches`. `model` is
    a study's model, its `model.json` or its folder; by default, Arietta and Lawrence's (2011).

    >>> round(patchspark.predict(patch_size=8, images=1e6).quality, 1)
    0.9
    """
    Question(patch_size=patch_size, patches=patches, quality=quality, images=images)
    if not isinstance(model, StudyModel):
        model = PAPER if model is None else read_model(model)
    per_image = model.patches_per_image
    patches = patches or (images and images * per_image)
    if patches == math.inf:
        raise InputError("--images is too large to count its patches: give a smaller number")
    if patch_size is None:
        assert patches and quality
        patch_size = model.patch_size(patches, quality)
    elif patches is None:
        assert quality
        patches = model.law(patch_size).patches(quality)
    else:
        quality = model.law(patch_size).quality(patches)
    notices = list(prediction_caveats(model, patch_size, patches, quality))
    for notice in notices:
        logger.warning(notice)
    size = int(patch_size) if patch_size % 1 == 0 else patch_size
    found: dict[str, Any] = {
        "patch_size": size,
        "patches": patches,
        "quality": quality,
        "images": patches / per_image,
        "patches_per_image": per_image,
        "notices": notices,
        "whole_patch_size": math.floor(size + 1e-6),
    }
    return Prediction(found, **found)
