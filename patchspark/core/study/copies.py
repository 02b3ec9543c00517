"""Finds a query's near-copies, which would rebuild it far better than other photos can.

Two pictures are near-copies if their detail, on thumbnails, correlates at some shift. They are
compared with their frames made equal, for a resized copy, and at their own scale, for a crop. The
shift covers the frames of a burst.
"""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np
from PIL import Image
from scipy import fft
from scipy.ndimage import gaussian_filter

from patchspark.core.search.features import Feature
from patchspark.core.search.space import Space, searched_pixels
from patchspark.corpus.reader import ImageRecord
from patchspark.imaging.encode import to_uint8
from patchspark.imaging.inputs import InputImage
from patchspark.options.search import SearchOptions
from patchspark.scan.fold import Fold
from patchspark.scan.runner import Runner

_FRAME_SIDE = 64
_LEAST_SIDE = 40
"""At their own scale, pictures are halved for as long as both keep this shorter side."""
_MOST_PIXELS = 1 << 20
_LEAST_OVERLAP = 0.5
"""Of the smaller picture."""
_LEAST_CORRELATION = 0.5
_CHANCE = 17
"""Unrelated pictures correlate by less than this over the root of the detailed pixels shared."""
_FLAT_CONTRAST = 0.4
"""In grey levels. Fainter detail is noise, and is not raised to full contrast."""


@dataclass(frozen=True, order=True)
class Copy:
    number: int
    """Of the corpus image."""
    query: int
    similarity: float


class Thumbnails:
    """A picture's detail: in a square frame, and reduced by powers of two."""

    def __init__(self, pixels: np.ndarray) -> None:
        self.shape = pixels.shape[:2]
        grey = Image.fromarray(to_uint8(pixels)[..., pixels.shape[2] // 2])
        frame = grey.resize((_FRAME_SIDE, _FRAME_SIDE), Image.Resampling.BILINEAR)
        self.framed = _detail(frame)
        self.least_factor = 1
        while grey.width * grey.height > _MOST_PIXELS:
            grey, self.least_factor = grey.reduce(2), self.least_factor * 2
        self._grey = grey
        self._reduced: dict[int, np.ndarray] = {}

    def reduced(self, factor: int) -> np.ndarray:
        if factor not in self._reduced:
            self._reduced[factor] = _detail(self._grey.reduce(factor // self.least_factor))
        return self._reduced[factor]


def similarity(first: Thumbnails, second: Thumbnails) -> float:
    """The correlation of near-copies, at most 1; zero for any other pair."""
    shortest = min(*first.shape, *second.shape)
    factor = 1 << max((shortest // _LEAST_SIDE).bit_length() - 1, 0)
    factor = max(factor, first.least_factor, second.least_factor)
    at_scale = _correlation(first.reduced(factor), second.reduced(factor))
    # An enlarged thumbnail has fewer pixels of evidence than it seems to.
    evidence = np.minimum(np.minimum(first.shape, second.shape) / _FRAME_SIDE, 1).prod()
    return max(at_scale, _correlation(first.framed, second.framed, evidence))


def _detail(grey: Image.Image) -> np.ndarray:
    """A band of fine detail at even contrast, so that no strong edge decides alone."""
    samples = np.asarray(grey, np.float32)
    band = gaussian_filter(samples, 0.7) - gaussian_filter(samples, 1.6)
    return band / np.sqrt(gaussian_filter(np.square(band), 2.5) + _FLAT_CONTRAST**2)


def _correlation(first: np.ndarray, second: np.ndarray, evidence: float = 1.0) -> float:
    """The best normalised correlation over all shifts, if chance cannot explain it."""
    second = second[::-1, ::-1]
    height, width = np.add(first.shape, second.shape) - 1
    padded = [fft.next_fast_len(int(side), real=True) for side in (height, width)]
    products = fft.irfft2(fft.rfft2(first, padded) * fft.rfft2(second, padded), padded)
    energies = _overlap_sums(first**2, second.shape) * _overlap_sums(second**2, first.shape)
    shared = np.sqrt(np.maximum(energies, 1))
    correlations = products[:height, :width] / shared
    spans = (
        np.convolve(np.ones(a), np.ones(b)) for a, b in zip(first.shape, second.shape, strict=True)
    )
    wide = np.outer(*spans) >= _LEAST_OVERLAP * min(first.size, second.size)
    needed = np.maximum(_LEAST_CORRELATION, _CHANCE / np.sqrt(evidence * shared))
    return min(float(correlations[wide & (correlations >= needed)].max(initial=0)), 1.0)


def _overlap_sums(values: np.ndarray, window: tuple[int, ...]) -> np.ndarray:
    """The sum under a window at every shift at which they touch."""
    for length in window:
        totals = np.pad(values, ((length, length - 1), (0, 0))).cumsum(axis=0, dtype=np.float64)
        values = (totals[length:] - totals[:-length]).T
    return values


@dataclass(frozen=True)
class _CopyFold(Fold[list[Copy]]):
    queries: Sequence[Thumbnails]
    ids: Sequence[str | None]
    options: SearchOptions

    def empty(self) -> list[Copy]:
        return []

    @staticmethod
    def merge(first: list[Copy], second: list[Copy]) -> list[Copy]:
        return first + second

    def add(self, copies: list[Copy], image: ImageRecord) -> list[Copy]:
        thumbnails = Thumbnails(searched_pixels(image, Feature(), self.options))
        for number, (query, image_id) in enumerate(zip(self.queries, self.ids, strict=True)):
            if score := 1.0 if image_id == image.image_id else similarity(query, thumbnails):
                copies.append(Copy(image.number, number, score))
        return copies

    def identity(self) -> list[Any]:
        return ["copies", self.ids, self.options.max_side, *(q.framed for q in self.queries)]

    def to_arrays(self, copies: list[Copy]) -> dict[str, Any]:
        return {"copies": np.array([astuple(copy) for copy in copies], np.float64)}

    def from_arrays(self, arrays: Mapping[str, np.ndarray]) -> list[Copy]:
        return [Copy(int(image), int(query), float(s)) for image, query, s in arrays["copies"]]


def find_copies(runner: Runner, space: Space, queries: Sequence[InputImage]) -> list[Copy]:
    """Each pair of a corpus image and a query that it copies, the query's own bytes included."""
    thumbnails = [Thumbnails(query.pixels()) for query in queries]
    fold = _CopyFold(thumbnails, [query.image_id() for query in queries], space.options)
    return sorted(runner.fold(fold, space.selection, "Looking for near-copies"))
