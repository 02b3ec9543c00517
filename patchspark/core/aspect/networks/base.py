"""What training and prediction need from a network."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from patchspark.core.aspect.views import SquashedView
from patchspark.options.aspect import LearningSchedule

_MEAN = torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1) * 255
_DEVIATION = torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1) * 255


class ViewBatch(NamedTuple):
    pixels: Tensor
    targets: Tensor

    def to(self, device: torch.device) -> "ViewBatch":
        return ViewBatch(self.pixels.to(device), self.targets.to(device))


class RatioEstimate(NamedTuple):
    """A network's answer for one picture, before any prior or calibration."""

    log_ratio: float
    spread: float
    """Proportional to the error that the network expects of itself."""


class RatioNetwork(nn.Module, ABC):
    """A network together with the way it is taught. `state_dict` is all that a model stores."""

    error_name: str
    """What `errors` measures, for the learning curves."""

    def __init__(self) -> None:
        super().__init__()
        self.device = torch.device("cpu")
        self.precision = torch.float32

    def place(self, device: torch.device, precision: torch.dtype | None = None) -> None:
        """Move to `device`, and compute in bfloat16 if its hardware has that."""
        self.to(device)
        self.device, self.precision = device, precision or fastest_precision(device)

    def finalise(self, device: torch.device) -> None:
        """Get ready to predict on `device`; training cannot go on afterwards."""
        self.eval().requires_grad_(False)
        self.place(device)

    @abstractmethod
    def training_batch(
        self, photos: Sequence[Image.Image], ratios: Sequence[float], random: np.random.Generator
    ) -> ViewBatch:
        """One fresh view of each photo."""

    @abstractmethod
    def start_from(self, batch: ViewBatch) -> None:
        """Set what depends on the scale of the data, before the first step."""

    @abstractmethod
    def errors(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Each picture's absolute error."""

    def losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Each picture's share of what training lowers."""
        return self.errors(outputs, targets)

    @abstractmethod
    def optimizers(self) -> list[torch.optim.Optimizer]:
        """A parameter group's `pace`, if it has one, multiplies the learning rate."""

    @abstractmethod
    def learning_rate(self, schedule: LearningSchedule, epoch: int, step: int, steps: int) -> float:
        """The rate at one of the `steps` steps of an epoch; both count from 0."""

    @abstractmethod
    def calibration_views(
        self, photo: Image.Image, random: np.random.Generator
    ) -> list[SquashedView]:
        """Views of a held-out photo, for which the intervals should hold. The first is whole."""

    @abstractmethod
    def estimate(self, square: Image.Image) -> RatioEstimate:
        """The answer for one squashed picture, which no other picture affects."""


def as_pixels(pictures: Sequence[Image.Image]) -> Tensor:
    """RGB pictures of one size, normalised as the pretrained backbones expect."""
    stacked = torch.from_numpy(np.stack([np.asarray(picture) for picture in pictures]))
    return (stacked.permute(0, 3, 1, 2) - _MEAN) / _DEVIATION


def fastest_precision(device: torch.device) -> torch.dtype:
    # Where bfloat16 is only emulated, it is many times slower than float32.
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu.get_capabilities().get("avx512_bf16", False)
    return torch.bfloat16 if native else torch.float32
