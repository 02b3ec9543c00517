"""Linear layers in 8-bit integers, which a CPU with VNNI multiplies twice as fast as bfloat16.

Each token is scaled by its own largest value, and each output by its weights' largest. That needs
no sample data, and no picture affects another's answer. One scale for all tokens would be ruled
by DINOv2's few huge ones, and moves the answers five times as far.
"""

import numpy as np
import torch
from torch import Tensor, nn

from patchspark.jit import allocating_kernel

_LARGEST = np.float32(127)
_TINY = np.float32(1e-12)
_MAGNITUDE_BITS = np.int32(0x7FFFFFFF)


class Int8Linear(nn.Module):
    """Takes and gives float32, on a CPU."""

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        super().__init__()
        steps, self.scales = _quantized(weight.numpy())
        self.steps = torch.from_numpy(steps).T.contiguous()
        self.offsets = bias.numpy()

    def forward(self, tokens: Tensor) -> Tensor:
        steps, scales = _quantized(tokens.flatten(0, 1).contiguous().numpy())
        # Torch has no public integer product. This is the one that its own torchao calls.
        sums = torch._int_mm(torch.from_numpy(steps), self.steps)
        _rescale(sums.numpy(), scales, self.scales, self.offsets)
        return sums.view(torch.float32).unflatten(0, tokens.shape[:2])


@allocating_kernel
def _quantized(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row as whole steps, and the size of its step."""
    steps, scales = np.empty(rows.shape, np.int8), np.empty(len(rows), np.float32)
    # Magnitudes order as their bits do, and a maximum over integers is vectorised.
    bits, scale_bits = rows.view(np.int32), scales.view(np.int32)
    for row in range(len(rows)):
        largest = np.int32(0)
        for column in range(rows.shape[1]):
            largest = max(largest, np.int32(bits[row, column] & _MAGNITUDE_BITS))
        scale_bits[row] = largest
        scales[row] = max(scales[row], _TINY) / _LARGEST
        inverse = np.float32(1) / scales[row]
        for column in range(rows.shape[1]):
            steps[row, column] = np.int32(np.rint(rows[row, column] * inverse))
    return steps, scales


@allocating_kernel
def _rescale(
    sums: np.ndarray, row_scales: np.ndarray, column_scales: np.ndarray, offsets: np.ndarray
) -> None:
    """Overwrite each int32 sum with the bits of the float32 that it stands for."""
    values = np.empty(sums.shape[1], np.float32)
    bits = values.view(np.int32)
    for row in range(len(sums)):
        for column in range(len(values)):
            scale = row_scales[row] * column_scales[column]
            values[column] = np.float32(sums[row, column]) * scale + offsets[column]
        for column in range(len(values)):
            sums[row, column] = bits[column]
