"""Makes query images whose sources are known, for benchmarks/audit.py."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle, product
from pathlib import Path

import numpy as np
from lookalikes import logo, lookalike, with_logo
from PIL import Image, ImageEnhance, ImageOps
from scipy.ndimage import gaussian_filter

from patchspark.imaging.decode import decode
from patchspark.imaging.encode import to_uint8

SIZES = (24, 32, 48, 64, 96, 128)
EDITS = ("none", "jpeg", "rescale", "mirror", "tone", "all")
TURNED_SIZES = (48, 64, 96, 96, 96, 96)
TURNED_EDITS = ("none", "jpeg", "all")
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
    angle: float = 0.0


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
        donors = (sources[index] for index in random.permutation(len(sources)))
        for size, cell in zip(SIZES, _cells(image, random), strict=False):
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


def turned_cases(
    hosts: Sequence[Path], sources: Sequence[Path], count: int, folder: Path, seed: int
) -> list[Case]:
    """`count` hosts with six pieces each, at any angle, and half of them mirrored."""
    random = np.random.default_rng(seed)
    folder.mkdir(parents=True)
    cases = []
    for number, host, edit in zip(range(count), cycle(hosts), cycle(TURNED_EDITS)):
        image, path = (
            read(host),
            folder / f"{number:03}-turned.{'png' if edit == 'none' else 'jpg'}",
        )
        donors = (sources[index] for index in random.permutation(len(sources)))
        for size, cell in zip(TURNED_SIZES, _cells(image, random), strict=False):
            scale = 2 ** random.uniform(-1, 1) if edit == "all" else 1
            source, piece = _textured_piece(donors, size, round(size / scale), random)
            piece, angle = _edited(piece, edit, random), random.uniform(-180, 180)
            piece = ImageOps.mirror(piece) if edit != "all" and random.random() < 0.5 else piece
            box = _paste_turned(image, piece, angle, cell, random)
            cases.append(Case(path.name, source.name, edit, size, box, scale, angle))
        image.save(path, quality=60)
    return cases


def lookalike_cases(photos: Sequence[Path], count: int, folder: Path, seed: int) -> list[Case]:
    """Three folders of look-alikes: `sources`, as many `clean` queries, and some `copies`.

    A copy is a source made smaller, a crop of one, or a piece of its photo on another look-alike.
    """
    random, cases, unused = np.random.default_rng(seed), [], iter(photos)
    for name in ("sources", "clean", "copies"):
        (folder / name).mkdir(parents=True)

    def saved(image: Image.Image, part: str, number: int, kind: str) -> str:
        path = folder / part / f"{part}-{number:03}-{kind}.{random.choice(['png', 'jpg'])}"
        image.save(path, quality=80)
        return path.name

    for number in range(count):
        kind, clean = lookalike(number, read(next(unused)), random)
        _, source = lookalike(number, read(next(unused)), random)
        saved(clean, "clean", number, kind)
        name, (width, height) = saved(source, "sources", number, kind), source.size
        if number % 3 == 0:
            edit, copy = "smaller", source.resize((width * 7 // 10, height * 7 // 10))
        elif number % 3 == 1 or kind in ("chart", "page"):
            edit, copy = "cropped", source.crop((0, height // 4, width * 3 // 4, height))
        else:
            edit, copy = "pasted", clean.copy()
            _, piece = _textured_piece(iter([folder / "sources" / name] * 99), 96, 96, random, 0.25)
            copy.paste(piece, (copy.width // 2, copy.height // 4))
        query = saved(copy, "copies", number, kind)
        cases.append(Case(query, name, f"{kind}, {edit}", 0, (0, 0, copy.height, copy.width), 1))
    return cases


def logo_cases(photos: Sequence[Path], count: int, folder: Path, seed: int) -> list[Case]:
    """`count` logos in `queries`, each stamped on ten photos in `sources` at 60 to 160 pixels."""
    random, cases, unused = np.random.default_rng(seed), [], iter(photos)
    for name in ("sources", "queries"):
        (folder / name).mkdir(parents=True)
    for number in range(count):
        mark = logo(random)
        mark.save(folder / "queries" / f"logo-{number}.png")
        for size in np.linspace(60, 160, 10).astype(int).tolist():
            path = folder / "sources" / f"{number}-{size}.jpg"
            with_logo(read(next(unused)), mark.resize((size, size)), random).save(path, quality=80)
            cases.append(Case(f"logo-{number}.png", path.name, "logo", size, (0, 0, 160, 160), 1))
    return cases


def cloned_cases(hosts: Sequence[Path], folder: Path, seed: int) -> list[Case]:
    """Each host with one of its own squares repeated elsewhere: upright, or turned and scaled."""
    random = np.random.default_rng(seed)
    folder.mkdir(parents=True)
    cases = []
    for number, host in enumerate(hosts):
        image, path, size = read(host), folder / f"{number:03}-cloned.jpg", 64
        scale, angle = (
            (random.uniform(0.8, 1.25), random.uniform(-180, 180)) if number % 2 else (1, 0)
        )
        for origin, cell in zip(cells := _cells(image, random), np.roll(cells, 1, 0), strict=True):
            top, left = (origin * _CELL + 30).tolist()
            piece = image.crop((left, top, left + size / scale, top + size / scale))
            if _is_textured(piece := piece.resize((size, size), Image.Resampling.LANCZOS)):
                box = _paste_turned(image, piece, angle, cell, random)
                cases.append(Case(path.name, path.name, "clone", size, box, scale, angle))
                image.save(path, quality=80)
                break
    return cases


def _cells(image: Image.Image, random: np.random.Generator) -> np.ndarray:
    cells = product(range(image.height // _CELL), range(image.width // _CELL))
    return random.permutation(list(cells))


def _paste_turned(
    image: Image.Image,
    piece: Image.Image,
    angle: float,
    cell: np.ndarray,
    random: np.random.Generator,
) -> tuple[int, int, int, int]:
    piece = piece.convert("RGBA").rotate(angle, Image.Resampling.BICUBIC, expand=True)
    top, left = (cell * _CELL + random.integers(_CELL - piece.width, size=2)).tolist()
    image.paste(piece, (left, top), piece)
    return top, left, top + piece.height, left + piece.width


def _is_textured(piece: Image.Image) -> bool:
    luma = np.asarray(piece.convert("L"), float)
    return (luma - gaussian_filter(luma, 2)).std() >= TEXTURED


def _textured_piece(
    donors: Iterator[Path], size: int, side: int, random: np.random.Generator, rim: float = 0
) -> tuple[Path, Image.Image]:
    """A random square of `side` pixels from the next donor where it is textured, at `size`.

    `rim` is the share of each side of a donor that is left alone.
    """
    for donor in donors:
        image = read(donor)
        if min(image.size) < side:
            continue
        spare = (np.array(image.size) * rim).astype(int)
        room = np.maximum(image.size - 2 * spare - side, 0)
        left, top = (spare + random.integers(room + 1)).tolist()
        piece = image.crop((left, top, left + side, top + side))
        piece = piece.resize((size, size), Image.Resampling.LANCZOS)
        if _is_textured(piece):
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
        left, top = random.integers([width // 2, height // 2]).tolist()
        image = image.crop((left, top, left + width // 2, top + height // 2))
    image.save(path, quality=60)
    scale = image.width / width if kind == "thumbnail" else 1
    return Case(path.name, source.name, kind, 0, (0, 0, image.height, image.width), scale)
