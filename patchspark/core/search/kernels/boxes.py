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
        select(scratch.verdicts, scratch.keys[axis], room, scratch.nearby_keys[axis])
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
    lows = box[0, 0], box[0, 1], box[0, 2], box[0, 3]
    highs = box[1, 0], box[1, 1], box[1, 2], box[1, 3]
    for start in range(0, count, 16):
        distance = simd.splat(np.float32(0), 16)
        for axis in range(KEY_WIDTH):
            key = simd.load(keys, axis * room + start, 16)
            gap = key - simd.minimum(simd.maximum(key, lows[axis]), highs[axis])
            distance = simd.add_product(distance, gap, gap)
        limit = simd.load(keys, KEY_WIDTH * room + start, 16)
        scratch.verdicts[np.uint64(start >> 4)] = simd.mask_at_most(distance, limit)
    return select(scratch.verdicts, queries, count, near)
