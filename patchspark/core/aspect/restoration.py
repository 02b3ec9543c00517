"""The steps of `aspect restore` for one photo: look at it, and write what was decided."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from patchspark.core.aspect import views
from patchspark.core.aspect.decision import Decision, Frame, decide, is_in_range, pooled
from patchspark.core.aspect.posterior import Reading
from patchspark.errors import InputError
from patchspark.imaging.density import pixel_ratio
from patchspark.imaging.encode import encode
from patchspark.imaging.header import UnreadableImageError, explaining_failure
from patchspark.imaging.inputs import InputImage
from patchspark.imaging.resave import has_several_frames, reshape, stretched_size
from patchspark.imaging.resize import resize
from patchspark.result import Result
from patchspark.storage.location import Location

if TYPE_CHECKING:
    from patchspark.core.aspect.model import Model

PLAUSIBLE = "its shape is plausible"
OUT_OF_RANGE = "its shape is outside the model's range"
SEVERAL_FRAMES = "it has several frames"
NO_ANSWER = "the model's answer is outside its range"

_WIDEST_ANSWER = 3
_FLAT_SHARES = (0.5, 0.6)
"""99 photos in 100 are less flat than this, and screenshots, charts and drawings are flatter."""
_GRAPHICS_DOUBT = 5
"""The network learned from photos, and is far too sure of itself on those."""


@dataclass(frozen=True)
class RestoredShape:
    """One input's result."""

    image: str
    ratio: float
    """Its most probable true ratio. With `any`, the network's own estimate, applied or not."""
    low: float
    high: float
    present_ratio: float
    """As it shows, with its pixel density."""
    changed: bool
    reason: str | None
    """Why it was left unchanged."""
    width: int
    height: int
    probability: float | None = None
    """Of what was decided: that it was squashed if `changed`, and else that it is sound."""
    looks_like: float | None = None
    """The network's estimate from this picture alone, blind to its present shape."""
    file: str | None = None
    pixels: np.ndarray | None = field(default=None, repr=False, compare=False)
    """With no output folder: the result as upright RGB, in square pixels."""

    @property
    def summary(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "pixels"}


@dataclass(frozen=True)
class AspectRestoration(Result):
    """What `restore_aspect` did."""

    images: list[RestoredShape]
    """Of the inputs that could be read. The summary's `failures` has the others."""
    seconds: dict[str, float]


@dataclass(frozen=True)
class Look:
    """All that a decision needs of one input."""

    frame: Frame
    reading: Reading
    has_several_frames: bool
    preview: bytes
    """The square that the network saw, as a JPEG file."""


def look_at(model: "Model", image: InputImage) -> Look:
    pixels = image.pixels()
    frame, several = Frame(pixels.shape[1], pixels.shape[0]), False
    if isinstance(image.origin, Location):
        content = image.origin.read_bytes()
        frame = frame._replace(pixel_ratio=pixel_ratio(content))
        several = has_several_frames(content)
    picture = views.working_copy(pixels)
    reading = model.read(square := views.squash(picture))
    doubt = float(np.interp(views.flat_share(picture), _FLAT_SHARES, (1, _GRAPHICS_DOUBT)))
    reading = reading._replace(half_width=reading.half_width * doubt)
    return Look(frame, reading, several, encode(np.asarray(square), "JPEG", quality=85))


def decide_all(looks: Sequence[Look], ratios: str, together: bool) -> list[Decision]:
    """With `together`, frames of one size and density share a decision."""
    if not together:
        return [decide(look.reading, look.frame, ratios) for look in looks]
    sources = defaultdict(list)
    for look in looks:
        sources[look.frame].append(look.reading)
    decided = {frame: decide(pooled(seen), frame, ratios) for frame, seen in sources.items()}
    return [decided[look.frame] for look in looks]


def restore_shape(
    image: InputImage, look: Look, decision: Decision, target: Location | None
) -> RestoredShape:
    """Write the result to `target`, or without one keep it in `pixels`."""
    frame, is_file = look.frame, isinstance(image.origin, Location)
    reason = _reason_to_keep(look, decision, is_copied=is_file and target is not None)
    ratio = frame.ratio if reason else decision.prediction.ratio
    size = frame[:2] if reason and target else stretched_size(frame.width, frame.height, ratio)
    probability = {None: decision.squashed, PLAUSIBLE: 1 - decision.squashed}.get(reason)
    result = RestoredShape(
        *(image.label, *decision.prediction, frame.ratio, not reason, reason, *size),
        probability=probability,
        looks_like=float(np.exp(look.reading.log_ratio)),
    )
    if target is None:
        return replace(result, pixels=resize(image.pixels(), result.height, result.width))
    if isinstance(image.origin, Location):
        content = image.origin.read_bytes()
        target.write_bytes(content if reason else _reshaped(content, ratio, image.label))
    else:
        target.write_bytes(encode(resize(image.pixels(), result.height, result.width)))
    return result


def _reason_to_keep(look: Look, decision: Decision, is_copied: bool) -> str | None:
    if not is_in_range(look.frame.ratio):
        return OUT_OF_RANGE
    if not decision.changes:
        return PLAUSIBLE
    if not 1 / _WIDEST_ANSWER <= np.exp(decision.reading.log_ratio) <= _WIDEST_ANSWER:
        return NO_ANSWER
    return SEVERAL_FRAMES if is_copied and look.has_several_frames else None


def _reshaped(content: bytes, ratio: float, label: str) -> bytes:
    try:
        with explaining_failure():
            return reshape(content, ratio)
    except UnreadableImageError as error:
        raise InputError(f"cannot restore {label}: {error}") from None
