"""Scores a model beside the answers that need no model at all."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import TYPE_CHECKING, Any, NamedTuple

from patchspark.core.aspect import views
from patchspark.core.aspect.posterior import RatioPrediction
from patchspark.corpus.reader import ImageRecord
from patchspark.result import Result

if TYPE_CHECKING:
    from patchspark.core.aspect.model import Model

CLOSE = 0.03
"""The paper calls a prediction high-quality when its L1 error is below this."""
RATIO_EDGES = (0.2, 0.6, 1.0, 1.2, 1.4, 1.6, 1.8)
"""The bins of the paper's Table 4."""
_MANY_OBJECTS = 8
_COMMONEST_RATIO = 4 / 3


class Answer(NamedTuple):
    truth: float
    prediction: RatioPrediction

    @property
    def l1(self) -> float:
        return abs(self.prediction.ratio - self.truth)

    @property
    def log_error(self) -> float:
        return abs(math.log(self.prediction.ratio / self.truth))

    @property
    def covered(self) -> bool:
        return self.prediction.low <= self.truth <= self.prediction.high


class Trial(NamedTuple):
    """The answers for one image under one treatment."""

    whole: Answer
    whole_without_prior: Answer
    balanced: list[Answer]
    """Always without a prior, since these crops have no favoured shapes."""


@dataclass(frozen=True)
class ImageScore:
    image_id: str
    source: str
    objects: int | None
    plain: Trial
    reencoded: Trial | None
    """None without the control."""

    @property
    def row(self) -> dict[str, Any]:
        """Its line in `predictions.csv`."""
        truth, prediction = self.plain.whole
        row = {
            "image_id": self.image_id,
            "source": self.source,
            "objects": self.objects,
            "true_ratio": truth,
            **prediction._asdict(),
            "l1": self.plain.whole.l1,
            "ratio_without_prior": self.plain.whole_without_prior.prediction.ratio,
            "balanced_log_error": fmean(answer.log_error for answer in self.plain.balanced),
        }
        if control := self.reencoded:
            row["reencoded_ratio"] = control.whole.prediction.ratio
            row["reencoded_balanced_log_error"] = fmean(a.log_error for a in control.balanced)
        return row


@dataclass(frozen=True)
class ScoreImage:
    """The task for one image. Its crops follow from its id and the seed, not from the model."""

    model: "Model"
    ratios: str
    crops: int
    seed: int
    control: bool

    def __call__(self, image: ImageRecord) -> tuple[Trial, Trial | None]:
        random = views.random_for(image.image_id, self.seed)
        photo = views.working_copy(image.pixels())
        pictures = [photo, *views.balanced_crops(photo, self.crops, random)]
        truth = image.width / image.height
        plain = self._trial(truth, [views.view_of(picture) for picture in pictures])
        if not self.control:
            return plain, None
        return plain, self._trial(
            truth, [views.reencoded_view_of(each, random) for each in pictures]
        )

    def _trial(self, truth: float, shown: list[views.SquashedView]) -> Trial:
        read, predict = self.model.read, self.model.predict
        whole = read(shown[0].square)
        balanced = [Answer(crop.ratio, predict(read(crop.square), "any")) for crop in shown[1:]]
        with_prior, without = predict(whole, self.ratios), predict(whole, "any")
        return Trial(Answer(truth, with_prior), Answer(truth, without), balanced)


@dataclass(frozen=True)
class Evaluation(Result):
    """What `evaluate_aspect` found."""

    images: list[ImageScore]
    left_out: int
    """How many of the selected images the model had trained on."""
    preset: str
    ratios: str


def summarise(images: Sequence[ImageScore]) -> dict[str, Any]:
    """The figures, beside those of the baselines."""
    truths = [image.plain.whole.truth for image in images]
    crops = [answer.truth for image in images for answer in image.plain.balanced]
    controls = [image.reencoded for image in images if image.reencoded]
    reencoded = _figures(controls) if controls else {}
    return {
        "images": len(images),
        **_figures([image.plain for image in images]),
        "constant_l1": fmean(abs(truth - _COMMONEST_RATIO) for truth in truths),
        "orientation_l1": fmean(abs(truth - _by_orientation(truth)) for truth in truths),
        "constant_log_error": fmean(abs(math.log(truth)) for truth in crops),
        **{f"reencoded_{name}": value for name, value in reencoded.items()},
        "by_ratio": _close_shares(images, lambda image: _ratio_bin(image.plain.whole.truth)),
        "by_objects": _close_shares(images, lambda image: _objects_bin(image.objects)),
    }


def _close_shares(
    images: Sequence[ImageScore], bin_of: Callable[[ImageScore], tuple[float, str] | None]
) -> list[dict[str, Any]]:
    """`bin_of` gives a sort key and a label, or None to pass over an image."""
    bins: dict[tuple[float, str], list[Answer]] = {}
    for image in images:
        if key := bin_of(image):
            bins.setdefault(key, []).append(image.plain.whole)
    return [
        {"bin": label, "images": len(answers), "within_0.03": _close_share(answers)}
        for (_, label), answers in sorted(bins.items())
    ]


def _figures(trials: Sequence[Trial]) -> dict[str, float]:
    balanced = [answer for trial in trials for answer in trial.balanced]
    return {
        "l1": fmean(trial.whole.l1 for trial in trials),
        "l1_without_prior": fmean(trial.whole_without_prior.l1 for trial in trials),
        "within_0.03": _close_share(trial.whole for trial in trials),
        "coverage": fmean(trial.whole.covered for trial in trials),
        "balanced_log_error": fmean(answer.log_error for answer in balanced),
        "balanced_coverage": fmean(answer.covered for answer in balanced),
    }


def _close_share(answers: Iterable[Answer]) -> float:
    return fmean(answer.l1 < CLOSE for answer in answers)


def _by_orientation(truth: float) -> float:
    """The answer of someone who is told only landscape or portrait."""
    return _COMMONEST_RATIO if truth >= 1 else 1 / _COMMONEST_RATIO


def _ratio_bin(ratio: float) -> tuple[float, str]:
    low = max((edge for edge in RATIO_EDGES if edge <= ratio), default=0)
    high = min((edge for edge in RATIO_EDGES if edge > ratio), default=None)
    return low, f"{low} to {high}" if high else f"{low} and over"


def _objects_bin(count: int | None) -> tuple[float, str] | None:
    if count is None:
        return None
    return (count, str(count)) if count < _MANY_OBJECTS else (_MANY_OBJECTS, f"{_MANY_OBJECTS}+")
