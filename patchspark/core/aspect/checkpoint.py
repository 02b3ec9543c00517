"""The state of a training run after a whole epoch: one file, replaced in one step.

It holds a SHA-256 and then safetensors. The model's format version is in its folder's name.
"""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass

import safetensors.torch
import torch
from torch import Tensor
from torch.optim import Optimizer

from patchspark.errors import InputError
from patchspark.storage.location import Location

_DIGEST_BYTES = 32


@dataclass(frozen=True)
class Epoch:
    """One point of the learning curves."""

    epoch: int
    images: int
    """How many images the ranks trained on, together."""
    train_error: float
    held_out_error: float | None
    seconds: float
    weight_digests: list[str]
    """A hash of each rank's weights."""


@dataclass(frozen=True)
class Checkpoint:
    weights: dict[str, Tensor]
    moments: dict[str, Tensor]
    """The optimizers' state, keyed `optimizer/parameter/name` by their numbers."""
    history: list[Epoch]

    @classmethod
    def read(cls, file: Location) -> "Checkpoint":
        stored = file.read_bytes()
        digest, content = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
        if hashlib.sha256(content).digest() != digest:
            raise InputError(f"the checkpoint {file} is damaged: delete it to train afresh")
        tensors = safetensors.torch.load(content)
        history = json.loads(tensors["history"].numpy().tobytes())
        weights, moments = _below("weights/", tensors), _below("moments/", tensors)
        return cls(weights, moments, [Epoch(**epoch) for epoch in history])

    def write(self, file: Location) -> None:
        history = json.dumps([asdict(epoch) for epoch in self.history]).encode()
        tensors = {"history": torch.frombuffer(bytearray(history), dtype=torch.uint8)}
        for prefix, group in (("weights/", self.weights), ("moments/", self.moments)):
            tensors |= {prefix + name: tensor.cpu().contiguous() for name, tensor in group.items()}
        content = safetensors.torch.save(tensors)
        file.write_bytes(hashlib.sha256(content).digest() + content)


def moments_of(optimizers: Sequence[Optimizer]) -> dict[str, Tensor]:
    return {
        f"{number}/{parameter}/{name}": tensor
        for number, optimizer in enumerate(optimizers)
        for parameter, state in optimizer.state_dict()["state"].items()
        for name, tensor in state.items()
    }


def restore_moments(optimizers: Sequence[Optimizer], moments: dict[str, Tensor]) -> None:
    for number, optimizer in enumerate(optimizers):
        state: dict[int, dict[str, Tensor]] = {}
        for key, tensor in _below(f"{number}/", moments).items():
            parameter, name = key.split("/")
            state.setdefault(int(parameter), {})[name] = tensor
        optimizer.load_state_dict(optimizer.state_dict() | {"state": state})


def _below(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {key.removeprefix(prefix): tensors[key] for key in tensors if key.startswith(prefix)}
