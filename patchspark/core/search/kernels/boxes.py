"""The first test: which queries can reach the box around some patches' keys."""

from typing import Any

import numpy as np

from patchspark.core.search.kernels.projection import KEY_WIDTH
from patchspark.core.search.kernels.scratch import Scratch, select
from patchspark.jit import inline, simd

_KEY_ROUNDING = KEY_WIDTH**0.5 + 0.1


@inline
def near_group(boxes: np.ndarray, key_reach: np.ndarray, scratch: Scratch) -> int:
    """List the queries within reach of the box around all of `boxes`."""
    low, high = simd.load(boxes, 0, KEY_WIDTH), simd.load(boxes, KEY_WIDTH, KEY_WIDTH)
    for start in range(0, boxes.size, 2 * KEY_WIDTH):
        low = simd.minimum(low, simd.load(boxes, start, KEY_WIDTH))
        high = simd.maximum(high, simd.load(boxes, start + KEY_WIDTH, KEY_WIDTH))
    room = len(scratch.reach)
    for start in range(0, room, 16):
        reach = simd.minimum(simd.load(scratch.reach, start, 16), simd.load(key_reach, start, 16))
        simd.store(scratch.keys, KEY_WIDTH * room + start, _key_limit(reach))
    simd.store(scratch.box, 0, low)
    simd.store(scratch.box, KEY_WIDTH, high)
    count = near_box(scratch.box, scratch.keys, scratch.everyone, room, scratch, scratch.nearby)
    for axis in range(KEY_WIDTH + 1):
        for i in range(count):
            scratch.nearby_keys[axis, i] = scratch.keys[axis, np.uint32(scratch.nearby[i])]
    simd.store(scratch.nearby_keys[KEY_WIDTH], count, simd.splat(np.float32(-1), 16))
    return count


@inline
def _key_limit(reach: Any) -> Any:
    """The squared distance that two rounded keys may have. It keeps the sign of DONE."""
    widened = reach + np.float32(_KEY_ROUNDING)
    return widened * simd.absolute(widened)


@inline
def near_box(
    box: np.ndarray,
    keys: np.ndarray,
    queries: np.ndarray,
    count: int,
    scratch: Scratch,
    near: np.ndarray,
) -> int:
    """Copy to `near` those of the first `count` queries that can reach the box."""
    room = keys.shape[1]
    for start in range(0, count, 16):
        excess = np.float32(0) - simd.load(keys, KEY_WIDTH * room + start, 16)
        for axis in range(KEY_WIDTH):
            key = simd.load(keys, axis * room + start, 16)
            gap = key - simd.minimum(simd.maximum(key, box[0, axis]), box[1, axis])
            excess = simd.add_product(excess, gap, gap)
        simd.store(scratch.excess, start, excess)
    return select(scratch.excess, queries, count, near)
