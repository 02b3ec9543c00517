"""The GPU's kernel, in Triton: which patches may lie within some query's threshold.

A program gathers its patches once, straight from the planes, and streams the queries past them on
tensor cores in float16. No matrix of patches or of distances is stored. docs/gpu.md proves the
margin. Triton reads annotations as its own types, so only its constants have them.
"""
# mypy: allow-untyped-defs, allow-incomplete-defs

import triton
import triton.language as tl

SPAN = tl.constexpr(512)
"""Tiles start at multiples of this many pixels, so one entry of `strides` serves that many."""

LARGEST = tl.constexpr(2.0**14)
"""Scaled samples are held to this, so that they fit in float16 even when centred."""

MOST_CENTRED = 3
"""The channels whose means can be taken out."""


@triton.jit
def _gather(corners, strides, slot, SIZE: tl.constexpr, CHANNELS: tl.constexpr):
    """These slots of each patch. Beyond its last sample, zeros."""
    line, along = slot // (SIZE * CHANNELS), slot % (SIZE * CHANNELS)
    offsets = line[None, :] * strides[:, None] + along[None, :]
    return tl.load(corners[:, None] + offsets, (line < SIZE)[None, :], 0)


@triton.jit
def _scaled(corners, strides, slot, gain, SIZE: tl.constexpr, CHANNELS: tl.constexpr):
    samples = _gather(corners, strides, slot, SIZE, CHANNELS) * gain[:, None]
    return tl.minimum(tl.maximum(samples, -LARGEST), LARGEST)


@triton.jit
def _in_channel(slot, channel, SIZE: tl.constexpr, CHANNELS: tl.constexpr):
    return ((slot % CHANNELS == channel) & (slot < SIZE * SIZE * CHANNELS))[None, :]


@triton.jit
def _centred(
    corners, strides, slot, gain, means,
    SIZE: tl.constexpr, CHANNELS: tl.constexpr, CENTRED: tl.constexpr,
):  # fmt: skip
    samples = _scaled(corners, strides, slot, gain, SIZE, CHANNELS)
    for channel in tl.static_range(CENTRED):
        samples -= tl.where(_in_channel(slot, channel, SIZE, CHANNELS), means[channel][:, None], 0)
    return samples


@triton.jit
def _mean(
    corners, strides, gain, channel,
    SIZE: tl.constexpr, CHANNELS: tl.constexpr, K: tl.constexpr, PARTS: tl.constexpr,
):  # fmt: skip
    total = tl.zeros_like(gain)
    for part in range(PARTS):
        slot = part * K + tl.arange(0, K)
        samples = _scaled(corners, strides, slot, gain, SIZE, CHANNELS)
        total += tl.sum(tl.where(_in_channel(slot, channel, SIZE, CHANNELS), samples, 0), 1)
    return total / (SIZE * SIZE)


@triton.jit(do_not_specialize=["patch_count", "query_count"])
def sieve(
    planes, strides, pixels, patch_count, queries, query_means, limits, query_count,
    scale, floor, half, verdicts,
    SIZE: tl.constexpr, CHANNELS: tl.constexpr, NORMALIZED: tl.constexpr, CENTRED: tl.constexpr,
    M: tl.constexpr, N: tl.constexpr, K: tl.constexpr, PARTS: tl.constexpr, HELD: tl.constexpr,
    PAIRS: tl.constexpr,
):  # fmt: skip
    """Judge M of the patches whose top-left `pixels` are listed, against N queries at a time.

    A pair passes if `x . q - limits[q]`, less a term for the CENTRED means, reaches `half * |x|²`.
    `verdicts` gets a byte for each patch or, with PAIRS, for each pair. A vector has PARTS parts of
    K slots; the first HELD, one or two, are kept at hand, and any others are gathered afresh.
    """
    patch = tl.program_id(0) * M + tl.arange(0, M)
    pixel = tl.load(pixels + tl.minimum(patch, patch_count - 1)).to(tl.int32)
    corners, stride = planes + CHANNELS * pixel, tl.load(strides + pixel // SPAN)
    slot, gain = tl.arange(0, K), tl.full((M,), 1, tl.float32) * scale
    if NORMALIZED:
        squares = tl.zeros((M,), tl.float32)
        for part in range(PARTS):
            samples = _gather(corners, stride, part * K + slot, SIZE, CHANNELS)
            squares += tl.sum(samples * samples, 1)
        gain = gain / tl.maximum(tl.sqrt(squares), floor)
    means = (gain, gain, gain)
    if CENTRED:  # A mean that is never used is never computed.
        means = (
            _mean(corners, stride, gain, 0, SIZE, CHANNELS, K, PARTS),
            _mean(corners, stride, gain, 1, SIZE, CHANNELS, K, PARTS),
            _mean(corners, stride, gain, 2, SIZE, CHANNELS, K, PARTS),
        )
    x = _centred(corners, stride, slot, gain, means, SIZE, CHANNELS, CENTRED)
    energy, x = tl.sum(x * x, 1), x.to(tl.float16)
    if HELD == 2:
        y = _centred(corners, stride, K + slot, gain, means, SIZE, CHANNELS, CENTRED)
        energy, y = energy + tl.sum(y * y, 1), y.to(tl.float16)
    if PARTS > HELD:
        for part in range(HELD, PARTS):
            z = _centred(corners, stride, part * K + slot, gain, means, SIZE, CHANNELS, CENTRED)
            energy += tl.sum(z * z, 1)
    listed, best = patch < patch_count, tl.full((M,), float("-inf"), tl.float32)
    for start in range(0, query_count, N):
        query = start + tl.arange(0, N)
        there = queries + query[None, :] * (K * PARTS) + slot[:, None]
        products = tl.dot(x, tl.load(there))
        if HELD == 2:
            products = tl.dot(y, tl.load(there + K), products)
        if PARTS > HELD:
            for part in range(HELD, PARTS):
                z = _centred(corners, stride, part * K + slot, gain, means, SIZE, CHANNELS, CENTRED)
                products = tl.dot(z.to(tl.float16), tl.load(there + part * K), products)
        products -= tl.load(limits + query)[None, :]
        for channel in tl.static_range(CENTRED):
            query_mean = tl.load(query_means + channel * query_count + query)
            gap = means[channel][:, None] - query_mean[None, :]
            products -= gap * gap * (SIZE * SIZE / 2)
        if PAIRS:
            passed = (products >= half * energy[:, None]).to(tl.int8)
            pairs = patch[:, None] * query_count + query[None, :]
            tl.store(verdicts + pairs, passed, listed[:, None])
        else:
            best = tl.maximum(best, tl.max(products, 1))
    if not PAIRS:
        tl.store(verdicts + patch, (best >= half * energy).to(tl.int8), listed)
