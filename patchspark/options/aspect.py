"""The options of the `aspect` verbs."""

import re
from dataclasses import dataclass, replace

from patchspark.errors import InputError
from patchspark.options.fields import Options, option

_RATIO = re.compile(r"\s*(\d*\.?\d+)\s*(?:[:/x]\s*(\d*\.?\d+)\s*)?")
_WIDEST_LISTED = 4


@dataclass(frozen=True)
class LearningSchedule:
    """How long and how fast a network learns."""

    epochs: int
    learning_rate: float
    batch_size: int


PRESETS = {
    "dinov2": LearningSchedule(epochs=8, learning_rate=1e-3, batch_size=16),
    "ms-vgg": LearningSchedule(epochs=20, learning_rate=1e-2, batch_size=32),
    "alexnet": LearningSchedule(epochs=20, learning_rate=1e-3, batch_size=32),
    "vgg16": LearningSchedule(epochs=20, learning_rate=1e-3, batch_size=32),
    "resnet101": LearningSchedule(epochs=20, learning_rate=1e-3, batch_size=32),
    "resnet18": LearningSchedule(epochs=20, learning_rate=1e-3, batch_size=32),
}


@dataclass(frozen=True, kw_only=True)
class AspectNetwork(Options):
    """Which network is trained."""

    preset: str = option("dinov2", "the network", metavar="NAME", choices=tuple(PRESETS))
    backbone: str = option(
        "small",
        "dinov2: its size; base, as in the built-in model, is more accurate and wants a GPU",
        choices=("small", "base"),
    )
    blocks: int = option(
        10,
        "dinov2: how many of its 12 blocks are kept; fewer are quicker",
        metavar="N",
        minimum=5,
        maximum=12,
    )
    scales: int = option(
        4, "ms-vgg: how many blocks are pooled, from conv5 down", metavar="N", minimum=2, maximum=5
    )
    grid: int = option(2, "ms-vgg: pool N x N regions", metavar="N", minimum=2, maximum=5)
    spatial_pooling: bool = option(True, "ms-vgg: pool by region, not over the whole picture")
    from_scratch: bool = option(False, "start from random weights, not pretrained ones")

    def __post_init__(self) -> None:
        super().__post_init__()
        pooling = ("scales", "grid", "spatial_pooling")
        changed = any(getattr(self, name) != getattr(AspectNetwork, name) for name in pooling)
        if changed and self.preset != "ms-vgg":
            raise InputError("--scales, --grid and --no-spatial-pooling need --preset ms-vgg")
        for name in ("backbone", "blocks"):
            if getattr(self, name) != getattr(AspectNetwork, name) and self.preset != "dinov2":
                raise InputError(f"--{name} needs --preset dinov2")
        if self.from_scratch and self.preset == "dinov2":
            raise InputError("dinov2 adapts a pretrained backbone: drop --from-scratch")


@dataclass(frozen=True, kw_only=True)
class AspectSplits(Options):
    """Which splits of an ingested VOCdevkit take part."""

    split: tuple[str, ...] = option(
        (),
        "only images of these splits, such as trainval or 2007/test",
        metavar="NAME",
        several=True,
    )


@dataclass(frozen=True, kw_only=True)
class AspectTraining(AspectSplits):
    """How a network is trained. What is left as None comes from its preset."""

    ranks: int = option(1, "training processes, one for each GPU", metavar="N", minimum=1)
    epochs: int | None = option(
        None, "passes over the images (default: the preset's)", metavar="N", minimum=1
    )
    learning_rate: float | None = option(
        None, "the highest learning rate (default: the preset's)", metavar="RATE", above=0
    )
    batch_size: int | None = option(
        None, "images in a step, on each rank (default: the preset's)", metavar="N", minimum=2
    )
    held_out: float = option(
        0.1,
        "the share of images that is kept out of training, chosen by image id alone",
        metavar="SHARE",
        minimum=0,
        maximum=0.9,
    )

    def schedule(self, preset: str) -> LearningSchedule:
        given = {name: getattr(self, name) for name in ("epochs", "learning_rate", "batch_size")}
        return replace(PRESETS[preset], **{name: value for name, value in given.items() if value})


@dataclass(frozen=True, kw_only=True)
class AspectPrior(Options):
    """What is assumed of a photo's shape before looking at it."""

    ratios: str = option(
        "camera",
        "the true shapes to expect: those of a camera, any, or a list such as 4:3,16:9",
        metavar="camera|any|W:H,...",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        listed_ratios(self.ratios)


def listed_ratios(ratios: str) -> list[float]:
    """The shapes that a value of `--ratios` lists, in order of width; none for a name."""
    if ratios in ("camera", "any"):
        return []
    found = set()
    for item in ratios.split(","):
        if not (match := _RATIO.fullmatch(item)):
            raise InputError(
                f"--ratios must be camera, any, or a list such as 4:3,16:9, not {ratios!r}"
            )
        width, height = float(match[1]), float(match[2] or 1)
        if not (height and 1 / _WIDEST_LISTED <= width / height <= _WIDEST_LISTED):
            raise InputError(
                f"--ratios must lie from 1:{_WIDEST_LISTED} to {_WIDEST_LISTED}:1, not at {item}"
            )
        found.add(width / height)
    return sorted(found)


@dataclass(frozen=True, kw_only=True)
class AspectEvaluation(AspectPrior, AspectSplits):
    """How a model is scored."""

    views: int = option(4, "balanced crops of each image", metavar="N", minimum=1, maximum=64)
    control: bool = option(True, "also score each view re-encoded, which doubles the time")


@dataclass(frozen=True, kw_only=True)
class RefreshOptions(Options):
    """How much must be new before `aspect refresh` retrains."""

    min_new: int = option(
        1000, "retrain once N images are new since the last attempt", metavar="N", minimum=1
    )
