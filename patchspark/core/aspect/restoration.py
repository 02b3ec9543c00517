"""Decides whether one photo was squashed, and if so gives it back its shape."""

from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from patchspark.core.aspect import views
from patchspark.core.aspect.posterior import Prediction
from patchspark.errors import InputError
from patchspark.imaging.encode import encode
from patchspark.imaging.header import UnreadableImageError, explaining_failure
from patchspark.imaging.inputs import InputImage
from patchspark.imaging.resave import has_several_frames, reshape, stretched_size
from patchspark.imaging.resize import resize
from patchspark.storage.location import Location

if TYPE_CHECKING:
    from patchspark.core.aspect.model import Model

WIDEST_RATIO = 2.5
"""The models have seen no shape wider than this, or taller than its inverse."""

PLAUSIBLE = "its shape is plausible"
OUT_OF_RANGE = "its shape is outside the model's range"
SEVERAL_FRAMES = "it has several frames"


@dataclass(frozen=True)
class RestoredShape:
    """One input's result. `ratio` is the prediction, whether or not it was applied."""

    image: str
    ratio: float
    low: float
    high: float
    present_ratio: float
    changed: bool
    reason: str | None
    """Why it was left unchanged."""
    width: int
    height: int
    file: str | None = None
    pixels: np.ndarray | None = field(default=None, repr=False, compare=False)
    """With no output folder: the result as upright RGB."""

    @property
    def summary(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if name != "pixels"}


@dataclass(frozen=True)
class AspectRestoration:
    """What `restore_aspect` did."""

    images: list[RestoredShape]
    seconds: dict[str, float]

    @property
    def summary(self) -> dict[str, Any]:
        restored = sum(image.changed for image in self.images)
        return {
            "images": [image.summary for image in self.images],
            "restored": restored,
            "unchanged": len(self.images) - restored,
            "seconds": self.seconds,
        }


def reason_to_keep(present: float, predictions: list[Prediction]) -> str | None:
    """Stretching a good photo is worse than missing a slight squash, so each interval counts."""
    if not 1 / WIDEST_RATIO <= present <= WIDEST_RATIO:
        return OUT_OF_RANGE
    if any(low <= present <= high for _, low, high in predictions):
        return PLAUSIBLE
    return None


def restore_shape(
    model: "Model", image: InputImage, ratios: str, target: Location | None
) -> RestoredShape:
    """Write the result to `target`, or without one keep it in `pixels`."""
    pixels = image.pixels()
    height, width = pixels.shape[:2]
    predictions = model.predict(views.squash(views.working_copy(pixels)))
    prediction = predictions[ratios]
    reason = reason_to_keep(width / height, [prediction, predictions["any"]])
    if target and isinstance(image.origin, Location):
        content, reason = _restored_file(image.origin, image.label, prediction.ratio, reason)
        target.write_bytes(content)
    size = (width, height) if reason else stretched_size(width, height, prediction.ratio)
    result = RestoredShape(image.label, *prediction, width / height, not reason, reason, *size)
    if target is None:
        return replace(result, pixels=resize(pixels, result.height, result.width))
    if isinstance(image.origin, np.ndarray):
        target.write_bytes(encode(resize(pixels, result.height, result.width)))
    return result


def _restored_file(
    file: Location, label: str, ratio: float, reason: str | None
) -> tuple[bytes, str | None]:
    """The bytes to write, and the reason if they are the file's own."""
    content = file.read_bytes()
    if reason:
        return content, reason
    try:
        with explaining_failure():
            if has_several_frames(content):
                return content, SEVERAL_FRAMES
            return reshape(content, ratio), None
    except UnreadableImageError as error:
        raise InputError(f"cannot restore {label}: {error}") from None
