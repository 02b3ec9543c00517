"""The networks of Zhou and Wu, "Content-Based Image Recovery": MS-VGG and its baselines."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import timm
import torch
import torchvision
from PIL import Image
from torch import Tensor, nn

from patchspark.core.aspect import views
from patchspark.core.aspect.networks.base import RatioEstimate, RatioNetwork, ViewBatch, as_pixels
from patchspark.errors import InputError
from patchspark.options.aspect import AspectNetwork, LearningSchedule

_TIMM_NAMES = {
    "ms-vgg": "vgg16.tv_in1k",
    "vgg16": "vgg16.tv_in1k",
    "resnet101": "resnet101.tv_in1k",
    "resnet18": "resnet18.a1_in1k",
}
_VGG_CHANNELS = (64, 128, 256, 512, 512)
_FUSED_CHANNELS = 512
_LAST_LEARNING_RATE = 1e-5
_SMALLEST_RATIO = 0.1


class MultiScale(nn.Module):
    """Table 1: each block's last ReLU, max-pooled by region, projected and summed."""

    def __init__(self, vgg_layers: nn.Sequential, scales: int, grid: int) -> None:
        super().__init__()
        self.layers = vgg_layers[:-1]
        pools = [n for n, layer in enumerate(vgg_layers) if isinstance(layer, nn.MaxPool2d)]
        self.taps = [pool - 1 for pool in pools[-scales:]]
        self.branches = nn.ModuleList(
            nn.Sequential(
                nn.AdaptiveMaxPool2d(grid),
                nn.Conv2d(channels, _FUSED_CHANNELS, grid),
                nn.BatchNorm2d(_FUSED_CHANNELS),
                nn.ReLU(),
            )
            for channels in _VGG_CHANNELS[-scales:]
        )

    def forward(self, maps: Tensor) -> Tensor:
        fused = []
        for number, layer in enumerate(self.layers):
            maps = layer(maps)
            if number in self.taps:
                fused.append(self.branches[self.taps.index(number)](maps))
        return torch.stack(fused).sum(0).flatten(1)


class PaperNetwork(RatioNetwork):
    """Features, one output, a batch norm, and the L1 distance to the ratio."""

    error_name = "L1 error of the ratio"

    def __init__(self, features: nn.Module, width: int) -> None:
        super().__init__()
        self.features = features
        self.output = nn.Linear(width, 1)
        self.output_norm = nn.BatchNorm1d(1)

    def forward(self, pixels: Tensor) -> Tensor:
        with torch.autocast(self.device.type, torch.bfloat16, self.precision == torch.bfloat16):
            features = self.features(pixels)
        return self.output_norm(self.output(features.float()))[:, 0]

    def training_batch(
        self, photos: Sequence[Image.Image], ratios: Sequence[float], random: np.random.Generator
    ) -> ViewBatch:
        squares = [views.random_flip(views.squash(photo), random) for photo in photos]
        return ViewBatch(as_pixels(squares), torch.tensor(ratios, dtype=torch.float32))

    def start_from(self, batch: ViewBatch) -> None:
        # The last batch norm alone sets the outputs' mean and spread. Left at 0 and 1, it would
        # spend the first epochs finding the labels.
        nn.init.constant_(self.output_norm.bias, batch.targets.mean().item())
        nn.init.constant_(self.output_norm.weight, batch.targets.std(correction=0).item())

    def errors(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return (outputs - targets).abs()

    def optimizers(self) -> list[torch.optim.Optimizer]:
        # Until the features say something, the loss is least when the output is constant. At full
        # pace its scale reaches 0 within a few steps, and then no gradient reaches the features.
        scale = self.output_norm.weight
        others = [parameter for parameter in self.parameters() if parameter is not scale]
        groups: list[dict[str, Any]] = [{"params": others}, {"params": [scale], "pace": 0.01}]
        return [torch.optim.SGD(groups, momentum=0.9, weight_decay=5e-4)]

    def learning_rate(self, schedule: LearningSchedule, epoch: int, step: int, steps: int) -> float:
        last = min(_LAST_LEARNING_RATE, schedule.learning_rate)
        return float(np.geomspace(schedule.learning_rate, last, schedule.epochs)[epoch])

    def calibration_views(
        self, photo: Image.Image, random: np.random.Generator
    ) -> list[views.SquashedView]:
        return [views.view_of(photo)]

    @torch.inference_mode()
    def estimate(self, square: Image.Image) -> RatioEstimate:
        ratio = self(as_pixels([square]).to(self.device)).item()
        return RatioEstimate(math.log(max(ratio, _SMALLEST_RATIO)), spread=1.0)


def paper_network(options: AspectNetwork, *, pretrained: bool) -> PaperNetwork:
    backbone = _backbone(options.preset, pretrained)
    if options.preset == "ms-vgg":
        grid = options.grid if options.spatial_pooling else 1
        return PaperNetwork(MultiScale(backbone.features, options.scales, grid), _FUSED_CHANNELS)
    if options.preset == "alexnet":
        _, fc6, _, _, fc7, _, _ = backbone.classifier
        return _without_dropout(nn.Sequential(backbone.features, nn.Flatten()), fc6, fc7)
    if options.preset == "vgg16":
        return _without_dropout(backbone.features, backbone.pre_logits.fc1, backbone.pre_logits.fc2)
    return PaperNetwork(backbone, backbone.num_features)


def _without_dropout(convolutions: nn.Module, *connected: nn.Module) -> PaperNetwork:
    """The paper's AlexNet and VGG-16 have a batch norm wherever the originals have dropout."""
    width = 4096
    layers = [convolutions]
    for layer in connected:
        norm = nn.BatchNorm2d if isinstance(layer, nn.Conv2d) else nn.BatchNorm1d
        layers += [layer, nn.ReLU(), norm(width)]
    return PaperNetwork(nn.Sequential(*layers, nn.Flatten()), width)


def _backbone(preset: str, pretrained: bool) -> Any:
    try:
        if preset == "alexnet":  # timm has none.
            return torchvision.models.alexnet(weights="IMAGENET1K_V1" if pretrained else None)
        return timm.create_model(_TIMM_NAMES[preset], pretrained=pretrained, num_classes=0)
    except OSError as error:
        raise InputError(
            f"cannot fetch the pretrained weights of {preset} ({type(error).__name__}):"
            " check the network, or use --from-scratch"
        ) from error
