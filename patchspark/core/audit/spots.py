"""Spots: small patches centred on blobs, which an image and its edited copy both pick out.

A spot's vector is the low frequencies of its luma at unit length, so brightness, contrast and
compression hardly move it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from itertools import count

import numpy as np
from PIL import Image
from scipy.fft import dct

from patchspark.core.search.kernels.band import band_radius, high_band
from patchspark.jit import inline, kernel

SIDE = 12
"""A spot's side, in pixels of the level at which it was found."""
STEPS = 4
"""A query's levels in each octave. A source has only whole octaves."""

_SAMPLES = 8
_SMOOTHING, _BLOB, _SURROUND = 0.8, 1.7, 2.7
"""Sigmas: before sampling, and of the two Gaussians whose difference finds blobs."""
_STRIP = 512
_MARGIN = SIDE // 2
_SPREAD = 12
"""The side of a query's cells at full size. They shrink over the first octave, then stay."""
_DENSE_PIXELS = 16e6
"""A query with more pixels spreads its spots out, so that its memory stays bounded."""
_LEAST_FOR_SOURCE, _LEAST_FOR_QUERY = 0.04, 0.06
"""The least firmness. A source keeps more, so that a query's spot has its partner."""


def _frequencies() -> tuple[np.ndarray, np.ndarray]:
    """The matrix from samples to a vector, and the signs that mirror a vector."""
    down, across = np.divmod(np.arange(_SAMPLES**2), _SAMPLES)
    radius = np.hypot(down, across)
    kept = (radius > 0) & (radius < 5.5)
    taper = np.exp(-0.5 * ((np.arange(_SAMPLES) - (_SAMPLES - 1) / 2) / 3.0) ** 2)
    cosines = dct(np.diag(taper), axis=0, norm="ortho")
    # Photos are strongest at the lowest frequencies, which say least about which photo it is.
    matrix = np.kron(cosines, cosines)[kept] * radius[kept, None] ** 0.7
    window = np.kron(taper, taper)
    matrix -= matrix.sum(axis=1, keepdims=True) * window / window.sum()
    return matrix.T.astype(np.float32), np.where(across[kept] % 2, -1, 1).astype(np.float32)


_TO_VECTOR, _MIRROR = _frequencies()
DIMENSIONS = len(_MIRROR)


@dataclass(frozen=True)
class Spots:
    """Every array has a row for each spot."""

    vectors: np.ndarray
    centres: np.ndarray
    """Down and across, from the image's top-left corner, in its own pixels."""
    levels: np.ndarray
    """The image was reduced by `2 ** (level / STEPS)`."""
    flipped: np.ndarray

    def __len__(self) -> int:
        return len(self.levels)

    @classmethod
    def joined(cls, parts: list["Spots"]) -> "Spots":
        parts = [_NO_SPOTS, *parts]
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))


_NO_SPOTS = Spots(
    np.empty((0, DIMENSIONS), np.float32),
    np.empty((0, 2), np.float32),
    np.empty(0, np.int8),
    np.empty(0, bool),
)


def source_spots(image: Image.Image, max_side: int | None = None) -> Iterator[Spots]:
    """All the spots of each octave that fits `max_side`, a strip at a time."""
    for level, reduced in _levels(image, STEPS):
        if max_side and max(reduced.size) > max_side:
            continue
        for blobs, samples in _blobs(reduced, _LEAST_FOR_SOURCE):
            yield _described(blobs, samples, level, image, reduced)


def query_spots(image: Image.Image) -> Spots:
    """The firmest spot in each cell of a grid, at every level, as it is and mirrored."""
    parts, cell = [], _SPREAD * max(1, image.width * image.height / _DENSE_PIXELS) ** 0.5
    for level, reduced in _levels(image, 1):
        for blobs, samples in _blobs(reduced, _LEAST_FOR_QUERY):
            best = _firmest_in_cells(blobs, cell / 2 ** (min(level, STEPS) / STEPS / 2))
            spots = _described(blobs[best], samples[best], level, image, reduced)
            mirrored = Spots(spots.vectors * _MIRROR, spots.centres, spots.levels, ~spots.flipped)
            parts += [spots, mirrored]
    return Spots.joined(parts)


def _levels(image: Image.Image, step: int) -> Iterator[tuple[int, Image.Image]]:
    octave = image
    for level in count(0, step):
        width, height = (round(side / 2 ** (level / STEPS)) for side in image.size)
        if min(width, height) <= SIDE:
            return
        reduced = octave.resize((width, height), Image.Resampling.BICUBIC)
        octave = octave if level % STEPS else reduced
        yield level, reduced


def _firmest_in_cells(blobs: np.ndarray, side: float) -> np.ndarray:
    order = np.argsort(-blobs[:, 2], kind="stable")
    down, across = (blobs[order, :2] // side).astype(np.int64).T
    return order[np.unique(down << 32 | across, return_index=True)[1]]


def _described(
    blobs: np.ndarray, samples: np.ndarray, level: int, image: Image.Image, reduced: Image.Image
) -> Spots:
    vectors = samples @ _TO_VECTOR
    vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-6)
    centres = (blobs[:, :2] + 0.5) * np.divide(image.size, reduced.size, dtype=np.float32)[::-1]
    return Spots(vectors, centres, np.full(len(blobs), level, np.int8), np.zeros(len(blobs), bool))


def _blobs(image: Image.Image, least: float) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each strip: its blobs, as row, column and firmness, and the samples around each."""
    reach = band_radius(_SURROUND)
    padded = np.pad(np.asarray(image), reach, mode="symmetric")
    for top in range(0, image.height - 2 * _MARGIN, _STRIP):
        strip = padded[top : top + _STRIP + 2 * (_MARGIN + reach)].astype(np.float32)

        def band(sigma: float, strip: np.ndarray = strip) -> np.ndarray:
            spare = reach - band_radius(sigma)
            inside = strip[spare : len(strip) - spare, spare : strip.shape[1] - spare]
            return high_band(inside[..., None], sigma)[..., 0]

        response = band(_SURROUND) - band(_BLOB)
        blobs = np.empty((response.size // 2, 3), np.float32)
        blobs = blobs[: _find_peaks(response, least, np.empty(image.width, bool), blobs)]
        samples = np.empty((len(blobs), _SAMPLES**2), np.float32)
        _sample(strip[reach:-reach, reach:-reach] - band(_SMOOTHING), blobs, samples)
        blobs[:, 0] += top
        yield blobs, samples


@kernel
def _find_peaks(response: np.ndarray, least: float, peaks: np.ndarray, blobs: np.ndarray) -> int:
    """List the peaks and pits that curve by at least `least` in every direction."""
    found, width = 0, response.shape[1]
    for row in range(_MARGIN, len(response) - _MARGIN):
        above, line, below = response[row - 1], response[row], response[row + 1]
        for left in range(width - 2):
            here = line[left + 1]
            high = max(max(above[left + 1], below[left + 1]), max(line[left], line[left + 2]))
            low = min(min(above[left + 1], below[left + 1]), min(line[left], line[left + 2]))
            peaks[left + 1] = ((here > high) & (here > 0)) | ((here < low) & (here < 0))
        for col in range(_MARGIN, width - _MARGIN):
            if peaks[col] and found < len(blobs):
                down, across, firmness = _summit(response, row, col)
                if firmness >= least and max(abs(down), abs(across)) < 0.7:
                    blobs[found, 0], blobs[found, 1] = row + down, col + across
                    blobs[found, 2] = firmness
                    found += 1
    return found


@inline
def _summit(response: np.ndarray, row: int, col: int) -> tuple[float, float, float]:
    """The offset of the fitted quadratic's summit, and its lesser curvature."""
    here = response[row, col]
    up, down = response[row - 1, col], response[row + 1, col]
    left, right = response[row, col - 1], response[row, col + 1]
    bend_down, bend_across = up + down - 2 * here, left + right - 2 * here
    twist = response[row + 1, col + 1] + response[row - 1, col - 1]
    twist = (twist - response[row + 1, col - 1] - response[row - 1, col + 1]) / 4
    slope_down, slope_across = (down - up) / 2, (right - left) / 2
    determinant = bend_down * bend_across - twist**2
    return (
        (twist * slope_across - bend_across * slope_down) / determinant,
        (twist * slope_down - bend_down * slope_across) / determinant,
        abs(bend_down + bend_across) / 2 - np.sqrt((bend_down - bend_across) ** 2 / 4 + twist**2),
    )


@kernel
def _sample(smooth: np.ndarray, blobs: np.ndarray, samples: np.ndarray) -> None:
    """Bilinear samples on a square grid around each blob."""
    for blob in range(len(blobs)):
        for i in range(_SAMPLES):
            row, down = _grid_line(blobs[blob, 0], i)
            for j in range(_SAMPLES):
                col, across = _grid_line(blobs[blob, 1], j)
                upper = smooth[row, col] + across * (smooth[row, col + 1] - smooth[row, col])
                lower = smooth[row + 1, col]
                lower += across * (smooth[row + 1, col + 1] - lower)
                samples[blob, i * _SAMPLES + j] = upper + down * (lower - upper)


@inline
def _grid_line(centre: float, number: int) -> tuple[int, float]:
    place = centre + (number - (_SAMPLES - 1) / 2) * (SIDE / _SAMPLES)
    return int(place), place - int(place)
