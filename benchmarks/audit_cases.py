"""Makes query images whose sources are known, for benchmarks/audit.py."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle, product
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance, ImageOps
from scipy.ndimage import gaussian_filter

from patchspark.imaging.decode import decode
from patchspark.imaging.encode import to_uint8

SIZES = (24, 32, 48, 64, 96, 128)
EDITS = ("none", "jpeg", "rescale", "mirror", "tone", "all")
WHOLE = ("thumbnail", "crop")
TEXTURED = 5.0
"""The least root-mean-square of a region's luma, less its blur at sigma 2, in 8-bit levels."""

_CELL = 160


@dataclass(frozen=True)
class Case:
    query: str
    source: str
    edit: str
    size: int
    """The region's side in the query. It is 0 where the whole query is the copy."""
    box: tuple[int, int, int, int]
    scale: float


def read(path: Path) -> Image.Image:
    return Image.fromarray(to_uint8(decode(path.read_bytes())))


def make_cases(
    hosts: Sequence[Path], sources: Sequence[Path], count: int, folder: Path, seed: int
) -> list[Case]:
    """`count` hosts with a pasted region of each size, and a fifth as many whole copies."""
    random = np.random.default_rng(seed)
    folder.mkdir(parents=True)
    cases = []
    for number, host, edit in zip(range(count), cycle(hosts), cycle(EDITS)):
        image = read(host)
        path = folder / f"{number:03}-{edit}.{'jpg' if edit in ('jpeg', 'all') else 'png'}"
        cells = list(product(range(image.height // _CELL), range(image.width // _CELL)))
        donors = (sources[index] for index in random.permutation(len(sources)))
        for size, cell in zip(SIZES, random.permutation(cells), strict=False):
            scale = 2 ** random.uniform(-1, 1) if edit in ("rescale", "all") else 1
            source, piece = _textured_piece(donors, size, round(size / scale), random)
            top, left = (cell * _CELL + random.integers(_CELL - size, size=2)).tolist()
            image.paste(_edited(piece, edit, random), (left, top))
            box = (top, left, top + size, left + size)
            cases.append(Case(path.name, source.name, edit, size, box, scale))
        image.save(path, quality=60)
    for number, kind in zip(range(count // 5), cycle(WHOLE)):
        source = sources[random.integers(len(sources))]
        cases.append(_whole_copy(source, kind, folder / f"{number:03}-{kind}.jpg", random))
    return cases


def _textured_piece(
    donors: Iterator[Path], size: int, side: int, random: np.random.Generator
) -> tuple[Path, Image.Image]:
    """A random square of `side` pixels from the next donor where it is textured, at `size`."""
    for donor in donors:
        image = read(donor)
        if min(image.size) < side:
            continue
        left, top = random.integers(np.array(image.size) - side + 1)
        piece = image.crop((left, top, left + side, top + side))
        piece = piece.resize((size, size), Image.Resampling.LANCZOS)
        luma = np.asarray(piece.convert("L"), float)
        if (luma - gaussian_filter(luma, 2)).std() >= TEXTURED:
            return donor, piece
    raise ValueError("too few sources have texture")


def _edited(piece: Image.Image, edit: str, random: np.random.Generator) -> Image.Image:
    if edit == "mirror" or (edit == "all" and random.random() < 0.5):
        piece = ImageOps.mirror(piece)
    if edit in ("tone", "all"):
        piece = ImageEnhance.Contrast(piece).enhance(random.uniform(0.7, 1.3))
        piece = ImageEnhance.Brightness(piece).enhance(random.uniform(0.7, 1.3))
    return piece


def _whole_copy(source: Path, kind: str, path: Path, random: np.random.Generator) -> Case:
    image = read(source)
    width, height = image.size
    if kind == "thumbnail":
        image.thumbnail((160, 160))
    else:
        left, top = random.integers([width // 2, height // 2])
        image = image.crop((left, top, left + width // 2, top + height // 2))
    image.save(path, quality=60)
    scale = image.width / width if kind == "thumbnail" else 1
    return Case(path.name, source.name, kind, 0, (0, 0, image.height, image.width), scale)
