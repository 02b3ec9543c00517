"""The first blocks of DINOv2, frozen, with trainable low-rank adapters.

The weights are timm's. The few lines of the forward pass are repeated here because importing timm
takes longer than restoring fifty photos.
"""

from collections.abc import Mapping

import torch
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from patchspark.core.aspect.networks.base import fastest_precision
from patchspark.core.aspect.views import SIDE
from patchspark.errors import InputError

_PATCH = 14
_HEAD_WIDTH = 64
_STORED_GRID = 37


class Frozen(nn.Module):
    """Holds pretrained tensors, which follow the module's device but are never saved or trained."""

    def __init__(self, **tensors: Tensor) -> None:
        super().__init__()
        for name, tensor in tensors.items():
            self.register_buffer(name, tensor, persistent=False)

    def cast(self, precision: torch.dtype) -> None:
        for name, tensor in self.named_buffers(recurse=False):
            setattr(self, name, tensor.to(precision))


class _Norm(Frozen):
    weight: Tensor
    bias: Tensor

    def forward(self, tokens: Tensor) -> Tensor:
        return functional.layer_norm(tokens, self.weight.shape, self.weight, self.bias, eps=1e-6)


class AdaptedLinear(Frozen):
    """A frozen layer plus `up @ down` (LoRA, Hu et al. 2021). Rank 0 leaves it as it is."""

    weight: Tensor
    bias: Tensor

    def __init__(self, rank: int, weight: Tensor, bias: Tensor) -> None:
        super().__init__(weight=weight, bias=bias)
        outputs, inputs = weight.shape
        self.adapted = rank > 0
        if self.adapted:
            self.down = nn.Parameter(torch.randn(rank, inputs) / inputs**0.5)
            self.up = nn.Parameter(torch.zeros(outputs, rank))

    def forward(self, tokens: Tensor) -> Tensor:
        rows = tokens.flatten(0, 1)
        result = functional.linear(rows, self.weight, self.bias)
        if self.adapted:
            result.addmm_(rows @ self.down.T.to(rows.dtype), self.up.T.to(rows.dtype))
        return result.unflatten(0, tokens.shape[:2])

    def merge(self) -> None:
        """Fold the adapter into the layer, after which it costs nothing."""
        if self.adapted:
            self.weight = (self.weight + self.up @ self.down).detach().to(self.weight.dtype)
            self.adapted = False


class _Block(Frozen):
    attention_gain: Tensor
    mlp_gain: Tensor
    qkv: nn.Module
    projection: nn.Module
    expand: nn.Module
    contract: nn.Module

    def __init__(self, weights: Mapping[str, Tensor], prefix: str, rank: int) -> None:
        super().__init__(
            attention_gain=weights[f"{prefix}.ls1.gamma"], mlp_gain=weights[f"{prefix}.ls2.gamma"]
        )

        def layer(name: str) -> dict[str, Tensor]:
            return {part: weights[f"{prefix}.{name}.{part}"] for part in ("weight", "bias")}

        self.norm1, self.norm2 = _Norm(**layer("norm1")), _Norm(**layer("norm2"))
        self.qkv, self.projection, self.expand, self.contract = (
            AdaptedLinear(rank, **layer(name))
            for name in ("attn.qkv", "attn.proj", "mlp.fc1", "mlp.fc2")
        )
        self.attention_precision: torch.dtype | None = None

    def quantize(self) -> None:
        # Imported here because training and GPUs have no use for numba.
        from patchspark.core.aspect.networks.int8 import Int8Linear

        for name, layer in list(self.named_children()):
            if isinstance(layer, AdaptedLinear):
                setattr(self, name, Int8Linear(layer.weight, layer.bias))
        self.attention_precision = fastest_precision(torch.device("cpu"))

    def forward(self, tokens: Tensor) -> Tensor:
        qkv = self.qkv(self.norm1(tokens)).to(self.attention_precision or tokens.dtype)
        query, key, value = qkv.unflatten(2, (3, -1, _HEAD_WIDTH)).permute(2, 0, 3, 1, 4)
        # For so few tokens on a CPU, plain products beat torch's fused attention.
        attended = (query * _HEAD_WIDTH**-0.5 @ key.mT).softmax(-1) @ value
        mixed = self.projection(attended.transpose(1, 2).flatten(2).to(tokens.dtype))
        tokens = torch.addcmul(tokens, self.attention_gain, mixed)
        hidden = functional.gelu(self.expand(self.norm2(tokens)))
        return torch.addcmul(tokens, self.mlp_gain, self.contract(hidden))


class Dinov2(Frozen):
    """Takes squashed pictures, and gives each block's tokens."""

    patch_weight: Tensor
    patch_bias: Tensor
    class_token: Tensor
    positions: Tensor

    def __init__(self, size: str, adapter_ranks: list[int]) -> None:
        """Keeps as many blocks as there are ranks."""
        weights = load_file(_weights_file(f"timm/vit_{size}_patch14_dinov2.lvd142m"))
        positions = weights["pos_embed"]
        super().__init__(
            patch_weight=weights["patch_embed.proj.weight"],
            patch_bias=weights["patch_embed.proj.bias"],
            class_token=weights["cls_token"] + positions[:, :1],
            positions=_resampled(positions[:, 1:]),
        )
        self.width = positions.shape[-1]
        self.blocks = nn.ModuleList(
            _Block(weights, f"blocks.{number}", rank) for number, rank in enumerate(adapter_ranks)
        )

    def quantize(self) -> None:
        """Compute in 8 bits from now on. The adapters must have been merged, in float32."""
        for block in self.modules():
            if isinstance(block, _Block):
                block.quantize()

    def forward(self, pixels: Tensor) -> list[Tensor]:
        pixels = pixels.to(self.patch_weight.dtype)
        patches = functional.conv2d(pixels, self.patch_weight, self.patch_bias, stride=_PATCH)
        patches = patches + self.positions
        tokens = torch.cat([self.class_token.expand(len(pixels), 1, -1), patches.flatten(2).mT], 1)
        outputs = []
        for block in self.blocks:
            tokens = block(tokens)
            outputs.append(tokens)
        return outputs


def _resampled(positions: Tensor) -> Tensor:
    """The position table, from the grid that it was trained on to ours."""
    table = positions.mT.unflatten(2, (_STORED_GRID, _STORED_GRID))
    return functional.interpolate(table, SIDE // _PATCH, mode="bicubic", antialias=True)


def _weights_file(repository: str) -> str:
    name = "model.safetensors"
    if isinstance(cached := try_to_load_from_cache(repository, name), str):
        return cached
    try:
        return hf_hub_download(repository, name)
    except OSError as error:
        raise InputError(
            f"cannot fetch the pretrained weights {repository} from Hugging Face"
            f" ({type(error).__name__}): check the network, or fill the cache at HF_HOME"
        ) from error
