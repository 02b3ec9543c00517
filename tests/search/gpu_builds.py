"""Compiles the GPU kernel to machine code, which needs no card. `test_gpu.py` runs this."""

import pytest
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from patchspark.core.search.kernels.sieve import sieve
from patchspark.core.search.methods.gpu import SieveShape

SHARED_BYTES = {75: 64 << 10, 89: 99 << 10, 90: 227 << 10}
"""By compute capability, from the CUDA programming guide: a T4, an L4 and an H100."""

TYPES = {
    **dict.fromkeys(["planes", "query_means", "limits"], "*fp32"),
    "strides": "*i32",
    "pixels": "*i64",
    "queries": "*fp16",
    "verdicts": "*i8",
    **dict.fromkeys(["patch_count", "query_count"], "i32"),
    **dict.fromkeys(["scale", "floor", "half"], "fp32"),
}


def build(capability, size, channels, normalized, centred, pairs):
    settings = SieveShape.of(size * size * channels, SHARED_BYTES[capability])._asdict()
    options = {name: settings.pop(name) for name in ("num_warps", "num_stages")}
    settings |= {"SIZE": size, "CHANNELS": channels, "NORMALIZED": normalized}
    settings |= {"CENTRED": centred, "PAIRS": pairs}
    signature = {name: TYPES.get(name, "constexpr") for name in sieve.arg_names}
    pointers = [number for number, kind in enumerate(signature.values()) if kind.startswith("*")]
    aligned = {(number,): [["tt.divisibility", 16]] for number in pointers}
    source = ASTSource(sieve, signature, settings, aligned)
    return triton.compile(source, GPUTarget("cuda", capability, 32), options)


@pytest.mark.parametrize(
    "variant",
    [
        (90, 6, 3, False, 0, False),
        (90, 32, 3, True, 0, True),
        (75, 4, 3, False, 3, True),
    ],
)
def test_it_compiles_and_fits_the_card(variant):
    kernel = build(*variant)
    assert kernel.asm["cubin"]
    assert kernel.metadata.shared <= SHARED_BYTES[variant[0]]
