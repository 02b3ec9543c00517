"""The default network: it judges how far a picture is stretched, and then looks again.

Each token of DINOv2's middle blocks votes on the stretch and says how much its vote should count,
so a wheel or a face outweighs the sky. Small stretches are judged best, so after a first look at
the square, the picture is shown again in the shape that the last look suggested.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor, nn
from torch.nn import functional

from patchspark.aspect import views
from patchspark.aspect.networks.base import Batch, Estimate, RatioNetwork, as_pixels
from patchspark.aspect.networks.dinov2 import PATCH, WIDTH, AdaptedLinear, Dinov2, Frozen
from patchspark.options.aspect import Schedule

_ADAPTER_RANKS = [0, 0, 0, 16, 16, 16, 16, 16]
_TAPS = (3, 5, 7)
_HIDDEN = 256
_TOKENS = (views.SIDE // PATCH) ** 2
_LOOKS = 3

_WIDEST_CANVAS = 0.7
"""As a log ratio, like the next three."""
_WIDEST_CROP = 0.95
_STRETCH_DEVIATION = 0.35
_TYPICAL_ERROR = 0.1

_REENCODED_SHARE = 0.6
_LARGEST_ZOOM = 1.5
_WARM_UP_STEPS = 20


class StretchNetwork(RatioNetwork):
    """Outputs, for each token: its vote on the log stretch, its weight, and its doubt."""

    error_name = "log error of one look"
    token_mean: Tensor
    token_deviation: Tensor

    def __init__(self) -> None:
        super().__init__()
        features = WIDTH * len(_TAPS)
        self.backbone = Dinov2(_ADAPTER_RANKS)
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

    def finalise(self) -> None:
        super().finalise()
        for module in self.modules():
            if isinstance(module, AdaptedLinear):
                module.merge()

    def forward(self, pixels: Tensor) -> Tensor:
        tokens = self._tokens(pixels)
        # Standardising the weights costs far less than standardising every token.
        weight = self.hidden.weight / self.token_deviation
        bias = self.hidden.bias - weight @ self.token_mean
        hidden = functional.linear(tokens, weight.to(tokens.dtype), bias.to(tokens.dtype))
        return self.votes(functional.gelu(hidden).float())

    def _tokens(self, pixels: Tensor) -> Tensor:
        blocks = self.backbone(pixels)
        return torch.cat([functional.layer_norm(blocks[tap], (WIDTH,)) for tap in _TAPS], -1)

    def training_batch(
        self, photos: Sequence[Image.Image], ratios: Sequence[float], random: np.random.Generator
    ) -> Batch:
        canvas = _canvas(random.uniform(-_WIDEST_CANVAS, _WIDEST_CANVAS))
        shown = math.log(canvas[0] / canvas[1])
        taught = [_training_view(photo, shown, random) for photo in photos]
        pictures = [views.random_flip(view.square.resize(canvas), random) for view in taught]
        stretches = [math.log(view.ratio) - shown for view in taught]
        return Batch(as_pixels(pictures), torch.tensor(stretches))

    @torch.no_grad()
    def start_from(self, batch: Batch) -> None:
        tokens = self._tokens(batch.pixels).flatten(0, 1).float()
        self.token_mean.copy_(tokens.mean(0))
        self.token_deviation.copy_(tokens.std(0).clamp(min=0.01))

    def errors(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return (_pooled(outputs)[0] - targets).abs()

    def losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        stretch, spread = _pooled(outputs)
        error = (stretch - targets).abs()
        # Asking every token to be right keeps the pooling from settling on a few of them.
        token_error = (outputs[..., 0] - targets[:, None]).abs().mean(1)
        laplace = error.detach() / spread + (spread / _TYPICAL_ERROR).log()
        return error + 0.1 * token_error + 0.03 * laplace

    def optimizers(self) -> list[torch.optim.Optimizer]:
        groups = [
            {"params": list(self.backbone.parameters()), "weight_decay": 0.01},
            {"params": [self.hidden.weight], "weight_decay": 0.1},
        ]
        return [
            torch.optim.Muon(groups, momentum=0.9, adjust_lr_fn="match_rms_adamw"),
            torch.optim.Adam([self.hidden.bias, *self.votes.parameters()]),
        ]

    def learning_rate(self, schedule: Schedule, epoch: int, step: int, steps: int) -> float:
        done, total = epoch * steps + step, schedule.epochs * steps
        return schedule.learning_rate * min((done + 1) / _WARM_UP_STEPS, 1 - done / total)

    def calibration_views(
        self, photo: Image.Image, random: np.random.Generator
    ) -> list[views.View]:
        crops = views.balanced_crops(photo, 2, random)
        return [views.view_of(photo), *(views.reencoded_view_of(crop, random) for crop in crops)]

    @torch.inference_mode()
    def estimate(self, square: Image.Image) -> Estimate:
        looks = [self._look(square, 0)]
        for _ in range(_LOOKS - 1):
            square = ImageOps.mirror(square)
            looks.append(self._look(square, looks[-1].log_ratio))
        return Estimate(*np.mean(looks[1:], axis=0).tolist())

    def _look(self, square: Image.Image, log_ratio: float) -> Estimate:
        canvas = _canvas(log_ratio)
        stretch, spread = _pooled(self(as_pixels([square.resize(canvas)]).to(self.device)))
        return Estimate(math.log(canvas[0] / canvas[1]) + stretch.item(), spread.item())


def _pooled(outputs: Tensor) -> tuple[Tensor, Tensor]:
    """Each picture's log stretch, and the error expected of it."""
    votes, logits, doubts = outputs.unbind(-1)
    weights = logits.softmax(1)
    return (weights * votes).sum(1), _TYPICAL_ERROR * (weights.detach() * doubts).sum(1).exp()


def _canvas(log_ratio: float) -> tuple[int, int]:
    """The (width, height) of about this shape that has about as many patches as the square."""
    ratio = math.exp(min(max(log_ratio, -_WIDEST_CANVAS), _WIDEST_CANVAS))
    columns = round(math.sqrt(_TOKENS * ratio))
    return columns * PATCH, round(_TOKENS / columns) * PATCH


def _training_view(photo: Image.Image, shown: float, random: np.random.Generator) -> views.View:
    """A crop whose log ratio is near `shown`. Its photo's own shape plays no part."""
    log_ratio = math.inf
    while abs(log_ratio) > _WIDEST_CROP:
        log_ratio = random.normal(shown, _STRETCH_DEVIATION)
    zoom = random.uniform(1, _LARGEST_ZOOM)
    crop = views.random_crop(photo, math.exp(log_ratio), random, zoom=zoom)
    if random.random() < _REENCODED_SHARE:
        return views.reencoded_view_of(crop, random)
    return views.view_of(crop)
