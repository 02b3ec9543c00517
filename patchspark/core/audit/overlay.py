"""Lays a source over a part of a query, and nudges it until their pixels agree."""

from dataclasses import dataclass, replace

import numpy as np
from PIL import Image

from patchspark.jit import inline, kernel

Box = np.ndarray
"""[[top, left], [bottom, right]], in pixels from an image's top-left corner."""

_UNKNOWNS = 7
_MOST_STRETCH = 0.05
_STIFFNESS = np.diag([1e-3, 1e-3, 2.0, 1.0, 1.0, 1.0, 1.0])
_STIFFNESS[5:, 5:] += 2000.0 * np.array([[1, -1], [-1, 1]])
"""What the pixels cannot decide stays put: the tone stays linear, and the two scales equal."""


@dataclass(frozen=True)
class Samples:
    """The luma of a query and of a source on one grid, which covers `box` of the query."""

    query: np.ndarray
    source: np.ndarray
    box: Box

    @property
    def steps(self) -> np.ndarray:
        return (self.box[1] - self.box[0]) / self.query.shape

    def smoothed(self) -> "Samples":
        """Without the finest detail, which compression and resampling change the most."""
        query, source = np.empty_like(self.query), np.empty_like(self.source)
        _smooth(self.query, query)
        _smooth(self.source, source)
        return Samples(query, source, self.box)


@dataclass(frozen=True)
class Overlay:
    """Query point p shows source point `offset + slope * p`, whose luma went through `tone`."""

    query: Image.Image
    source: Image.Image
    offset: np.ndarray
    slope: np.ndarray
    """Negative across, if the source is mirrored."""
    tone: np.ndarray | None = None
    """A quadratic in the source's luma less 128."""

    @property
    def scale(self) -> float:
        """Query pixels to one source pixel."""
        return abs(float(self.slope[0] * self.slope[1])) ** -0.5

    def in_source(self, box: Box) -> Box:
        ends = np.sort(self.offset + self.slope * box, axis=0)
        return np.minimum(np.maximum(ends, 0), self.source.size[::-1])

    def shared(self, box: Box) -> Box:
        """The part of a box of the query that both images cover."""
        source = np.array([(0, 0), self.source.size[::-1]])
        low, high = np.sort((source - self.offset) / self.slope, axis=0)
        inside = np.minimum(np.maximum(box, low), high)
        return np.minimum(np.maximum(inside, 0), self.query.size[::-1])

    def step_in(self, box: Box, most: int) -> float:
        """The coarser image's pixel, or more if the box would hold over `most` squared of those."""
        height, width = (box[1] - box[0]).tolist()
        return max(1.0, self.scale, (height * width) ** 0.5 / most)

    def sample(self, box: Box, most: int) -> Samples | None:
        """Both images over a box of the query. None if too little of it is in both."""
        box = self.shared(box)
        (height, width), step = (box[1] - box[0]).tolist(), self.step_in(box, most)
        size = round(width / step), round(height / step)
        if min(size) < 6:
            return None
        source = _resampled(self.source, self.in_source(box), size)
        source = source[:, ::-1] if self.slope[1] < 0 else source
        return Samples(_resampled(self.query, box, size), source.astype(np.float32), box)

    def toned(self, source: np.ndarray) -> np.ndarray:
        assert self.tone is not None
        constant, gain, bend = self.tone.tolist()
        centred = source - 128
        return (constant + centred * (gain + centred * (bend / 128))).clip(0, 255)

    def aligned(self, samples: Samples) -> "Overlay | None":
        """One robust Gauss-Newton step on offset, scales and tone. None if it runs astray."""
        fit: np.ndarray = np.zeros(_UNKNOWNS)
        fit[:3] = _matching_tone(samples) if self.tone is None else self.tone
        for doubt in (4.0, 1.0):
            sums = np.zeros((_UNKNOWNS + 1, _UNKNOWNS + 1))
            _normal_equations(samples.query, samples.source, fit, doubt, np.empty(len(sums)), sums)
            fit = np.linalg.solve(sums[:-1, :-1] + _STIFFNESS, sums[-1, :-1])
        gain = fit[1] + fit[2] * (float(samples.source.mean()) - 128) / 64
        if not 0.15 < gain < 6:
            return None
        half = (samples.box[1] - samples.box[0]) / 2
        shift, stretch = (
            fit[3:5] / gain * samples.steps,
            fit[5:] / gain * samples.steps.min() / half.max(),
        )
        # In a small box, lines and edges leave the scale so loose that a full step overshoots.
        stretch = stretch.clip(-_MOST_STRETCH, _MOST_STRETCH)
        offset = self.offset + self.slope * (shift - stretch * (samples.box[0] + half))
        return replace(self, offset=offset, slope=self.slope * (1 + stretch), tone=fit[:3])


def _resampled(image: Image.Image, box: Box, size: tuple[int, int]) -> np.ndarray:
    (top, left), (bottom, right) = box.tolist()
    part = image.resize(size, Image.Resampling.BICUBIC, (left, top, right, bottom))
    return np.frombuffer(part.tobytes(), np.uint8).reshape(size[::-1]).astype(np.float32)


def _matching_tone(samples: Samples) -> tuple[float, float, float]:
    gain = float(samples.query.std() / max(samples.source.std(), 0.1))
    return float(samples.query.mean() - gain * (samples.source.mean() - 128)), gain, 0.0


@kernel
def _smooth(image: np.ndarray, smooth: np.ndarray) -> None:
    height, width = image.shape
    for row in range(height):
        above, line, below = image[max(row - 1, 0)], image[row], image[min(row + 1, height - 1)]
        for col in range(width):
            sides = line[max(col - 1, 0)] + line[min(col + 1, width - 1)]
            smooth[row, col] = (above[col] + below[col] + sides + 2 * line[col]) / 6


@inline
def slopes_at(image: np.ndarray, row: int, col: int) -> tuple[float, float]:
    down = image[min(row + 1, image.shape[0] - 1), col] - image[max(row - 1, 0), col]
    across = image[row, min(col + 1, image.shape[1] - 1)] - image[row, max(col - 1, 0)]
    return down / 2, across / 2


@kernel
def _normal_equations(
    query: np.ndarray,
    source: np.ndarray,
    fit: np.ndarray,
    doubt: float,
    terms: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Sum the products of the terms and the query, with less weight where `fit` misses it."""
    height, width = query.shape
    half = max(height, width) / 2
    for row in range(1, height - 1):
        for col in range(1, width - 1):
            if not 1 < query[row, col] < 254:  # Clipped samples say nothing of the tone.
                continue
            centred = source[row, col] - 128
            down, across = slopes_at(source, row, col)
            terms[0], terms[1], terms[2] = 1, centred, centred**2 / 128
            terms[3], terms[4] = down, across
            terms[5] = down * (row + 0.5 - height / 2) / half
            terms[6] = across * (col + 0.5 - width / 2) / half
            missed = terms[7] = query[row, col]
            for i in range(_UNKNOWNS):
                missed -= fit[i] * terms[i]
            weight = 1 / (1 + missed**2 / (doubt * (25 + 0.25 * (down**2 + across**2))))
            for i in range(_UNKNOWNS + 1):
                for j in range(_UNKNOWNS + 1):
                    sums[i, j] += weight * terms[i] * terms[j]
