import os
import subprocess
import sys

import numpy as np
import pytest
import timm
import torch
from PIL import Image, ImageOps
from torch import nn

from patchspark import AspectNetwork, AspectTraining
from patchspark.core.aspect.networks import build_network
from patchspark.core.aspect.networks.base import ViewBatch, as_pixels
from patchspark.core.aspect.networks.dinov2 import Dinov2
from patchspark.core.aspect.networks.int8 import Int8Linear
from patchspark.core.aspect.networks.paper import PaperNetwork
from tests.pictures import photo


def outline(preset, **options):
    """The network's layers, with no memory behind them."""
    with torch.device("meta"):
        return build_network(AspectNetwork(preset=preset, from_scratch=True, **options))


def pooled_maps(network):
    shapes = []
    for branch in network.features.branches:
        branch.register_forward_pre_hook(lambda _, maps: shapes.append(tuple(maps[0].shape[1:])))
    assert network(torch.empty(2, 3, 224, 224, device="meta")).shape == (2,)
    return shapes


def test_ms_vgg_is_table_1():
    network = outline("ms-vgg")
    assert pooled_maps(network) == [(128, 112, 112), (256, 56, 56), (512, 28, 28), (512, 14, 14)]
    # relu2_2, relu3_3, relu4_3 and relu5_3, as torchvision numbers VGG-16's layers.
    assert network.features.taps == [8, 15, 22, 29]
    for branch, channels in zip(network.features.branches, (128, 256, 512, 512), strict=True):
        assert list(map(type, branch)) == [nn.AdaptiveMaxPool2d, nn.Conv2d, nn.BatchNorm2d, nn.ReLU]
        assert branch[1].weight.shape == (512, channels, 2, 2)
    assert network.output.weight.shape == (1, 512)
    assert isinstance(network.output_norm, nn.BatchNorm1d)


@pytest.mark.parametrize(
    ("options", "channels", "side"),
    [
        ({"scales": 2}, [512, 512], 2),
        ({"scales": 5, "grid": 5}, [64, 128, 256, 512, 512], 5),
        ({"spatial_pooling": False}, [128, 256, 512, 512], 1),
    ],
)
def test_ms_vgg_has_the_variants_of_tables_2_and_3(options, channels, side):
    network = outline("ms-vgg", **options)
    assert [shape[0] for shape in pooled_maps(network)] == channels
    assert {branch[1].kernel_size for branch in network.features.branches} == {(side, side)}


@pytest.mark.parametrize(
    ("preset", "millions"), [("alexnet", 57), ("vgg16", 134), ("resnet101", 43)]
)
def test_baselines_have_one_output_and_no_dropout(preset, millions):
    network = outline(preset)
    assert network(torch.empty(2, 3, 224, 224, device="meta")).shape == (2,)
    assert not any(isinstance(layer, nn.Dropout) for layer in network.modules())
    assert round(sum(weight.numel() for weight in network.parameters()) / 1e6) == millions


@pytest.mark.parametrize(("preset", "first"), [("ms-vgg", -2), ("resnet101", -3)])
def test_the_papers_rates_fall_in_log_space_over_20_epochs(preset, first):
    network, schedule = outline(preset), AspectTraining().schedule(preset)
    rates = [network.learning_rate(schedule, epoch, 0, 9) for epoch in range(schedule.epochs)]
    assert rates == pytest.approx(np.logspace(first, -5, 20))


def test_the_papers_only_augmentation_is_a_flip():
    picture = Image.fromarray(photo(0, 224, 224))
    batch = outline("ms-vgg").training_batch([picture] * 12, [1.5] * 12, np.random.default_rng(0))
    as_is, flipped = as_pixels([picture, ImageOps.mirror(picture)])
    kinds = {(torch.equal(view, as_is), torch.equal(view, flipped)) for view in batch.pixels}
    assert kinds == {(True, False), (False, True)}
    assert batch.targets.tolist() == [1.5] * 12


def test_the_last_batch_norm_starts_at_the_labels_and_the_loss_is_l1():
    network = build_network(AspectNetwork(preset="resnet18"))
    pictures = [Image.fromarray(photo(seed, 64, 64)) for seed in range(4)]
    batch = ViewBatch(as_pixels(pictures), torch.tensor([1.0, 1.0, 1.5, 1.5]))
    network.start_from(batch)
    outputs = network(batch.pixels).detach()
    assert (outputs.mean(), outputs.std(correction=0)) == pytest.approx((1.25, 0.25), abs=0.01)
    assert network.losses(torch.tensor([1.0, 2.0]), torch.tensor([1.5, 1.0])).tolist() == [0.5, 1]


def test_the_outputs_spread_outlasts_features_that_say_nothing_yet():
    torch.manual_seed(0)
    network = PaperNetwork(nn.Identity(), 8)
    ratios = torch.tensor([0.75, 1.33, 1.33, 1.5] * 8)
    network.start_from(ViewBatch(torch.empty(0), ratios))
    (optimizer,) = network.optimizers()
    for group in optimizer.param_groups:
        group["lr"] = 0.01 * group.get("pace", 1)
    for _ in range(80):
        optimizer.zero_grad()
        network.losses(network(torch.randn(32, 8)), ratios).mean().backward()
        optimizer.step()
    assert network(torch.randn(32, 8)).std() > 0.7 * ratios.std()


def test_the_dinov2_blocks_compute_what_timm_does():
    pixels = as_pixels([Image.fromarray(photo(0, 224, 224))])
    reference = timm.create_model("vit_small_patch14_dinov2.lvd142m", pretrained=True, img_size=224)
    with torch.no_grad():
        expected = reference.eval().get_intermediate_layers(pixels, [2])[0]
        torch.testing.assert_close(
            Dinov2("small", [0, 4, 4])(pixels)[2][:, 1:], expected, atol=1e-3, rtol=0
        )


@pytest.mark.skipif(not torch.cpu.get_capabilities().get("avx512_vnni"), reason="needs VNNI")
def test_an_int8_layer_is_close_even_beside_a_huge_token():
    torch.manual_seed(0)
    weight, bias, tokens = torch.randn(48, 64), torch.randn(48), torch.randn(2, 5, 64)
    tokens[0, 0] *= 1000
    tokens[1, 4] = 0
    expected = nn.functional.linear(tokens, weight, bias)
    errors = (Int8Linear(weight, bias)(tokens) - expected).norm(dim=2) / expected.norm(dim=2)
    assert errors.max() < 0.02


def test_merging_the_adapters_keeps_what_they_learned(monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)
    torch.manual_seed(0)
    network, pixels = (
        build_network(AspectNetwork()),
        as_pixels([Image.fromarray(photo(0, 224, 224))]),
    )
    with torch.no_grad():
        untrained = network(pixels)
        for weight in network.backbone.parameters():
            weight += 0.02 * torch.randn_like(weight)
        trained = network(pixels)
    network.finalise(torch.device("cpu"))
    assert (trained - untrained).abs().max() > 1e-2
    torch.testing.assert_close(network(pixels), trained, atol=1e-4, rtol=0)


@pytest.mark.parametrize(("preset", "fix"), [("ms-vgg", "--from-scratch"), ("dinov2", "HF_HOME")])
def test_missing_pretrained_weights_are_refused(made_up_corpus, tmp_path, preset, fix):
    command = ["aspect", "train", "--corpus", made_up_corpus, "--output", tmp_path / "model"]
    done = subprocess.run(
        [sys.executable, "-m", "patchspark", *command, "--preset", preset],
        env=os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "empty")},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr.count("\n")) == (2, 1), done.stderr
    assert fix in done.stderr
    assert not (tmp_path / "model").exists()
