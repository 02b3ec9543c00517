"""The default network: DINOv2 with adapters, and a learned pooling over its tokens.

Each token of the middle blocks votes on how far the picture is stretched, and says how much its
vote should count. The last blocks are dropped: DINOv2 was taught to ignore a stretch, and there it
has succeeded.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor, nn
from torch.nn import functional

from patchspark.core.aspect import views
from patchspark.core.aspect.augmentation import augmented_view
from patchspark.core.aspect.networks.base import RatioEstimate, RatioNetwork, ViewBatch, as_pixels
from patchspark.core.aspect.networks.dinov2 import AdaptedLinear, Dinov2, Frozen
from patchspark.options.aspect import LearningSchedule

_ADAPTER_RANK = 16
_SMALL_ADAPTED_BLOCKS = 5
"""More do not help the small backbone. The base one has adapters in every block."""
_TAPS = (-5, -3, -1)
"""Of the blocks that are kept."""
_HIDDEN = 256
_TYPICAL_ERROR = 0.1

_SMALL_WARM_UP_STEPS, _BASE_WARM_UP_STEPS = 10, 30
_SQUARED_BELOW = 0.15


class StretchNetwork(RatioNetwork):
    """Outputs, for each token: its vote on the log ratio, its weight, and its doubt."""

    error_name = "absolute error of the log ratio"
    token_mean: Tensor
    token_deviation: Tensor

    def __init__(self, size: str, blocks: int) -> None:
        super().__init__()
        self.is_small = size == "small"
        adapted = _SMALL_ADAPTED_BLOCKS if self.is_small else blocks
        self.backbone = Dinov2(size, [0] * (blocks - adapted) + [_ADAPTER_RANK] * adapted)
        features = self.backbone.width * len(_TAPS)
        self.register_buffer("token_mean", torch.zeros(features))
        self.register_buffer("token_deviation", torch.ones(features))
        self.hidden = nn.Linear(features, _HIDDEN)
        self.votes = nn.Linear(_HIDDEN, 3)
        nn.init.normal_(self.votes.weight, std=0.004)

    def place(self, device: torch.device, precision: torch.dtype | None = None) -> None:
        super().place(device, precision)
        for module in self.modules():
            if isinstance(module, Frozen):
                module.cast(self.precision)

    def finalise(self, device: torch.device) -> None:
        for module in self.modules():
            if isinstance(module, AdaptedLinear):
                module.merge()
        has_vnni = device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_vnni", False)
        if has_vnni and not self.is_small:
            self.eval().requires_grad_(False).backbone.quantize()
        else:
            super().finalise(device)

    def forward(self, pixels: Tensor) -> Tensor:
        tokens = self._tokens(pixels)
        # Standardising the weights costs far less than standardising every token.
        weight = self.hidden.weight / self.token_deviation
        bias = self.hidden.bias - weight @ self.token_mean
        hidden = functional.linear(tokens, weight.to(tokens.dtype), bias.to(tokens.dtype))
        return self.votes(functional.gelu(hidden).float())

    def _tokens(self, pixels: Tensor) -> Tensor:
        blocks, width = self.backbone(pixels), (self.backbone.width,)
        return torch.cat([functional.layer_norm(blocks[tap], width) for tap in _TAPS], -1)

    def training_batch(
        self, photos: Sequence[Image.Image], ratios: Sequence[float], random: np.random.Generator
    ) -> ViewBatch:
        taught = [augmented_view(photo, random) for photo in photos]
        squares = [view.square for view in taught]
        return ViewBatch(
            as_pixels(squares), torch.tensor([math.log(view.ratio) for view in taught])
        )

    @torch.no_grad()
    def start_from(self, batch: ViewBatch) -> None:
        tokens = self._tokens(batch.pixels).flatten(0, 1).float()
        self.token_mean.copy_(tokens.mean(0))
        self.token_deviation.copy_(tokens.std(0).clamp(min=0.01))

    def errors(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return (_pooled(outputs)[0] - targets).abs()

    def losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        estimate, spread = _pooled(outputs)
        error = (estimate - targets).abs()
        # Asking every token to be right keeps the pooling from settling on a few of them.
        token_error = (outputs[..., 0] - targets[:, None]).abs().mean(1)
        laplace = error.detach() / spread + (spread / _TYPICAL_ERROR).log()
        smooth = functional.smooth_l1_loss(estimate, targets, reduction="none", beta=_SQUARED_BELOW)
        return smooth + 0.1 * token_error + 0.02 * laplace

    def optimizers(self) -> list[torch.optim.Optimizer]:
        groups = [
            {"params": list(self.backbone.parameters()), "weight_decay": 0.01, "pace": 0.5},
            {"params": [self.hidden.weight], "weight_decay": 0.1, "pace": 2},
        ]
        return [
            torch.optim.Muon(groups, momentum=0.9, adjust_lr_fn="match_rms_adamw"),
            torch.optim.Adam([self.hidden.bias, *self.votes.parameters()]),
        ]

    def learning_rate(self, schedule: LearningSchedule, epoch: int, step: int, steps: int) -> float:
        done, total = epoch * steps + step, schedule.epochs * steps
        warm_up = _SMALL_WARM_UP_STEPS if self.is_small else _BASE_WARM_UP_STEPS
        return schedule.learning_rate * min((done + 1) / warm_up, 1 - done / total)

    def calibration_views(
        self, photo: Image.Image, random: np.random.Generator
    ) -> list[views.SquashedView]:
        crops = views.balanced_crops(photo, 2, random)
        return [views.view_of(photo), *(views.reencoded_view_of(crop, random) for crop in crops)]

    @torch.inference_mode()
    def estimate(self, square: Image.Image) -> RatioEstimate:
        # With the base backbone, a look at the mirror image gains too little to double the cost.
        shown = [square, ImageOps.mirror(square)] if self.is_small else [square]
        pixels = as_pixels(shown).to(self.device)
        log_ratios, spreads = _pooled(self(pixels))
        return RatioEstimate(log_ratios.mean().item(), spreads.mean().item())


def _pooled(outputs: Tensor) -> tuple[Tensor, Tensor]:
    """Each picture's log ratio, and the error expected of it."""
    votes, logits, doubts = outputs.unbind(-1)
    weights = logits.softmax(1)
    return (weights * votes).sum(1), _TYPICAL_ERROR * (weights.detach() * doubts).sum(1).exp()
