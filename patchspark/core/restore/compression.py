"""How a picture was compressed: from its JPEG header, or from the traces left in its pixels."""

import io
from bisect import bisect
from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import Any

import numpy as np
from PIL import Image
from scipy.fft import dct, idct

from patchspark.core.restore.planes import Floats, luma, to_ycc
from patchspark.core.restore.quantisation import BLOCK, Quantiser, whole_blocks
from patchspark.imaging.decode import to_float, upright
from patchspark.imaging.encode import encode
from patchspark.imaging.header import open_image, orientation_of, readable_format

Pair = tuple[int, int]

_QUALITIES = np.arange(1, 101)
_SAMPLINGS = ((1, 1), (2, 2), (1, 2), (2, 1))
_CROP = 256  # the side of the part that is searched for traces
_LARGE_SIDE = 1024
_NEWER_FORMATS_EDGE = 1.5  # about how many bytes JPEG needs for one of theirs
_LEAST_EQUIVALENT = 20
_FREQUENCY = np.add.outer(np.arange(BLOCK), np.arange(BLOCK)).ravel()
_LEAST_STEP = 2.5 / 255  # rounding to 8 bits hides finer lattices
# A lattice is believed when it fits this well, and chance would need this many standard deviations.
_LEAST_FIT, _LEAST_EVIDENCE = 0.5, 8.0


@dataclass(frozen=True, eq=False)
class Compression:
    """A JPEG's settings, as they apply to the upright picture."""

    luma: Quantiser
    chroma: tuple[Quantiser, ...] = ()
    """For blue and red, if they are known."""
    sampling: Pair = (1, 1)
    """The pixels down and across that share one sample of chroma."""
    phase: Pair = (0, 0)
    """How far into such a sample the first pixel lies."""

    @property
    def quality(self) -> int:
        """The nearest on libjpeg's scale of 1 to 100."""
        misfit = np.abs(np.log(standard_steps()[:, 0] / self.luma.steps).mean(axis=(1, 2)))
        return int(_QUALITIES[misfit.argmin()])


def compression_of(colour: np.ndarray, file: bytes | None = None) -> Compression | None:
    """The coarsest compression that upright samples went through, if they went through any.

    `file` is where they came from. An earlier, coarser JPEG may still show beneath its own loss.
    """
    declared = declared_compression(colour, file) if file else None
    if declared and declared.quality < 80:
        return declared
    traced = _traced(colour)
    if declared and not (traced and traced.luma.step > 1.5 * declared.luma.step):
        return declared
    return traced


def declared_compression(colour: np.ndarray, file: bytes) -> Compression | None:
    """That of the file itself, if its format is lossy."""
    format = readable_format(file)
    if format == "JPEG":
        return _from_header(file, colour.shape)
    is_lossy = format in ("HEIF", "AVIF") or (format == "WEBP" and b"VP8L" not in file)
    return _equivalent(colour, len(file)) if is_lossy else None


@cache
def standard_steps() -> Floats:
    """libjpeg's tables, shaped (qualities, luma and chroma, 8, 8)."""
    black = np.zeros((1, 1, 3), np.uint8)
    files = (encode(black, "JPEG", quality=quality) for quality in _QUALITIES.tolist())
    return np.stack([_tables(Image.open(io.BytesIO(file)))[:2] for file in files])


def stored_chroma(plane: Floats, sampling: Pair, phase: Pair) -> Floats:
    """The samples that a decoder spread over a plane."""
    samples = pooled(plane, sampling, phase)
    for axis in (0, 1):
        if sampling[axis] == 2:
            # libjpeg interpolates linearly, so pooling leaves a filter of (1, 6, 1) / 8 to undo.
            length = samples.shape[axis]
            response = 0.75 + 0.25 * np.cos(np.pi * np.arange(length, dtype=np.float32) / length)
            spectrum = dct(samples, axis=axis) / np.expand_dims(response, 1 - axis)
            samples = idct(spectrum, axis=axis)
    return samples


def pooled(plane: Floats, cell: Pair, phase: Pair) -> Floats:
    """The mean of each cell of pixels."""
    margins = [(phase[axis], -(phase[axis] + plane.shape[axis]) % cell[axis]) for axis in (0, 1)]
    padded = np.pad(plane, margins, mode="edge")
    lines = sum((padded[y :: cell[0]] for y in range(1, cell[0])), padded[:: cell[0]])
    total = sum((lines[:, x :: cell[1]] for x in range(1, cell[1])), lines[:, :: cell[1]])
    return total / np.float32(cell[0] * cell[1])


def _tables(image: Any) -> Floats:
    """The steps of each component. A component's record ends with the number of its table."""
    tables = [image.quantization[component[-1]] for component in image.layer]
    return (np.maximum(tables, 1).reshape(-1, BLOCK, BLOCK) / 255).astype(np.float32)


def _from_header(content: bytes, shape: tuple[int, ...]) -> Compression | None:
    image: Any = open_image(content, "JPEG")
    if not image.quantization:  # lossless
        return None
    orientation, tables = orientation_of(image), _tables(image)
    cells = [(down, across) for _, across, down, _ in image.layer]
    # CMYK and RGB files have no chroma planes, but their blocks show in luma all the same.
    as_rgb = image.info.get("adobe_transform") == 0
    has_chroma = len(cells) == 3 and cells[1] == cells[2] and not as_rgb and max(cells[0]) <= 2
    sampling = np.maximum(np.floor_divide(cells[0], cells[1]), 1) if has_chroma else np.ones(2, int)
    if orientation > 4:
        tables, sampling = tables.swapaxes(1, 2), sampling[::-1]
    # Blocks start at the stored picture's first corner, wherever turning it upright puts that.
    corner = np.argwhere(upright(np.array([[1, 0], [0, 0]]), orientation))[0]
    return _placed(tables[: 3 if has_chroma else 1], sampling, -corner * shape[:2])


def _equivalent(colour: np.ndarray, size: int) -> Compression:
    """For a newer lossy format: the JPEG that would have lost about as much."""
    corners = product(*(range(0, side, _LARGE_SIDE) for side in colour.shape[:2]))
    samples = [colour[top : top + _CROP, left : left + _CROP] for top, left in corners]
    if len(samples) < 4:
        samples = [colour]
    share = sum(sample.size for sample in samples) / colour.size

    def jpeg_size(quality: int) -> int:
        return sum(len(encode(s, "JPEG", quality=quality, optimize=True)) for s in samples)

    table = bisect(_QUALITIES[:-1].tolist(), _NEWER_FORMATS_EDGE * size * share, key=jpeg_size)
    return Compression(Quantiser(standard_steps()[max(table, _LEAST_EQUIVALENT - 1), 0]))


def _placed(tables: Floats, sampling: Any, start: Any) -> Compression:
    """`start` is the first pixel's place on the grid of blocks."""

    def pair(values: np.ndarray) -> Pair:
        return int(values[0]), int(values[1])

    start = np.asarray(start)
    chroma = tuple(Quantiser(steps, pair(start // sampling % BLOCK)) for steps in tables[1:])
    return Compression(
        Quantiser(tables[0], pair(start % BLOCK)), chroma, pair(sampling), pair(start % sampling)
    )


def _traced(colour: np.ndarray) -> Compression | None:
    """Find the grid and the tables on whose lattice the coefficients lie."""
    if min(colour.shape[:2]) < 2 * BLOCK:
        return None
    crop = to_float(_busiest_crop(colour))
    plane = luma(crop) - np.float32(128 / 255)
    offsets = list(product(range(BLOCK), range(BLOCK)))
    # On the true grid, most coefficients are all but zero.
    spread = [np.log(np.abs(whole_blocks(plane, offset)) + 0.5 / 255).mean() for offset in offsets]
    offset = offsets[int(np.argmin(spread))]
    blocks = whole_blocks(plane, offset)
    table = _best_table(blocks, standard_steps()[:, 0])
    if table is None:
        return None
    tables = standard_steps()[table]
    if colour.shape[2] == 1:
        return _placed(tables[:1], (1, 1), offset)
    planes = to_ycc(crop).transpose(2, 0, 1)[1:]
    choices = [
        _placed(tables[[0, 1, 1]], sampling, np.add(offset, np.multiply(BLOCK, half)))
        for sampling in _SAMPLINGS
        for half in np.ndindex(sampling)
    ]

    def chroma_fit(choice: Compression) -> float:
        stored = (stored_chroma(plane, choice.sampling, choice.phase) for plane in planes)
        blocks = np.concatenate([whole_blocks(plane, choice.chroma[0].offset) for plane in stored])
        return _fit(blocks, tables[1])[0]

    best = max(choices, key=chroma_fit)
    return best if chroma_fit(best) > _LEAST_FIT else Compression(best.luma)


def _busiest_crop(colour: np.ndarray) -> np.ndarray:
    """Its corner is a whole number of blocks, even of chroma, from the picture's."""
    starts = [
        np.unique(np.linspace(0, max(side - _CROP, 0), 5, dtype=int) // 16 * 16)
        for side in colour.shape[:2]
    ]
    crops = [colour[top : top + _CROP, left : left + _CROP] for top, left in product(*starts)]
    return max(crops, key=lambda crop: np.sqrt(np.abs(np.diff(luma(to_float(crop[::4]))))).mean())


def _best_table(blocks: Floats, tables: Floats) -> int | None:
    # Repeats, as in a drawing, would count one coincidence many times.
    blocks = blocks[np.unique(np.rint(blocks[:, [1, 8, 9]] * 255), axis=0, return_index=True)[1]]
    blocks[:, 0] = 0  # So would the brightness of an even picture.
    fits = np.array([_fit(blocks, table) for table in tables])
    believed = (fits[:, 0] > _LEAST_FIT) & (fits[:, 1] > _LEAST_EVIDENCE)
    return int(np.argmax(fits[:, 1] * believed)) if believed.any() else None


def _fit(blocks: Floats, steps: Floats) -> tuple[float, float]:
    """How near the non-zero coefficients are to multiples of their steps, and the evidence."""
    usable = (steps.ravel() > _LEAST_STEP) & (_FREQUENCY < 6)
    multiples = blocks[:, usable] / steps.ravel()[usable]
    agreement = np.cos(2 * np.pi * multiples[np.abs(multiples) > 0.5])
    count = max(len(agreement), 1)
    return float(agreement.sum() / count), float(agreement.sum() / np.sqrt(count / 2))
