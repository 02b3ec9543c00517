"""Pairs pictures by their outlines: the lowest frequencies of the whole picture.

This finds what has too few keypoints: thumbnails, squashed copies and smooth pictures.
"""

from functools import partial

import numpy as np
from PIL import Image

from patchspark.core.dedup.candidates import CANDIDATE
from patchspark.core.keypoints.describe import quantised
from patchspark.core.keypoints.index import Index
from patchspark.engines.base import Engine
from patchspark.progress import Advance

_SIDE = 16
_DOWN, _ACROSS = np.array(
    sorted(np.ndindex(6, 6), key=lambda wave: wave[0] ** 2 + wave[1] ** 2)[1:33]
).T
_COSINES = np.cos(np.outer(np.arange(6), np.arange(_SIDE) + 0.5) * np.pi / _SIDE)
_COSINES[0] /= np.sqrt(2)
# Photos are strongest at the lowest frequencies, which say least about which photo it is.
_WAVES = np.einsum("wy,wx,w->wyx", _COSINES[_DOWN], _COSINES[_ACROSS], np.hypot(_DOWN, _ACROSS))
_TRANSPOSED = np.argmax((_DOWN[:, None] == _ACROSS) & (_ACROSS[:, None] == _DOWN), axis=1)

_TURNS = list(np.ndindex(2, 2, 2))
"""Whether a picture is transposed, then reversed downwards, then reversed across."""
_NEAREST, _FARTHEST = 4, 0.16
_BLOCK = 20_000


def outline_of(grey: Image.Image) -> np.ndarray:
    """A vector like a keypoint's. A blank picture's is zero."""
    tiny = np.asarray(grey.resize((_SIDE, _SIDE), Image.Resampling.BILINEAR), np.float64)
    return quantised(np.einsum("wyx,yx->w", _WAVES, tiny - tiny.mean()))


def outline_candidates(
    engine: Engine, outlines: np.ndarray, shapes: np.ndarray, probes: np.ndarray, stored: np.ndarray
) -> np.ndarray:
    """For each picture numbered in `probes`, those in `stored` that look alike in any turn."""
    probes, stored = (numbers[outlines[numbers].any(axis=1)] for numbers in (probes, stored))
    blocks = np.array_split(probes, len(probes) // _BLOCK + 1)
    task = partial(_nearest, Index(outlines[stored]), stored)
    found = engine.map(task, [(block, outlines[block]) for block in blocks], lambda _: None)
    first, second, turns, distances = (np.concatenate(part) for part in zip(*found, strict=True))
    candidates = np.zeros(len(first), CANDIDATE)
    candidates["first"], candidates["second"] = first, second
    candidates["promise"] = 4 / (distances + 0.03)
    transposed, *reversals = np.array(_TURNS)[turns].T
    for axis, backwards in enumerate(reversals):
        source, length = axis ^ transposed, shapes[second, axis]
        slope = np.where(backwards, -length, length) / shapes[first, source]
        candidates["matrix"][np.arange(len(first)), axis, source] = slope
        candidates["matrix"][:, axis, 2] = backwards * length
    return candidates


def _nearest(
    index: Index, stored: np.ndarray, block: tuple[np.ndarray, np.ndarray], advance: Advance
) -> tuple[np.ndarray, ...]:
    numbers, outlines = block
    found = []
    for turn, (transposed, down, across) in enumerate(_TURNS):
        signs = (1 - 2 * ((down * _DOWN + across * _ACROSS) % 2)).astype(np.int8)
        turned = (outlines[:, _TRANSPOSED] if transposed else outlines) * signs
        rows, distances = index.nearest(turned, _NEAREST, probes=32)
        near = distances < _FARTHEST
        first, second = numbers[near.nonzero()[0]], stored[rows[near]]
        found.append((first, second, np.full(len(first), turn), distances[near]))
    return tuple(np.concatenate(part) for part in zip(*found, strict=True))
