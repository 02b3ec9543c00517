"""Makes a collection in which every copy is known: photos, edited copies, and look-alikes."""

import io
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import lookalikes
import numpy as np
from lookalikes import Random, font, words
from PIL import Image, ImageDraw, ImageEnhance, ImageOps
from scipy.ndimage import gaussian_filter, map_coordinates

Edit = Callable[[Image.Image, Random], Image.Image]
_FILTERS = (Image.Resampling.BILINEAR, Image.Resampling.BICUBIC, Image.Resampling.LANCZOS)


def compressed(image: Image.Image, quality: int) -> Image.Image:
    image.save(file := io.BytesIO(), "JPEG", quality=quality)
    return Image.open(file)


def resized(image: Image.Image, size: tuple[int, int], random: Random) -> Image.Image:
    return image.resize(size, _FILTERS[random.integers(len(_FILTERS))])


def thumbnail(image: Image.Image, random: Random) -> Image.Image:
    scale = random.uniform(64, 200) / max(image.size)
    return resized(image, (round(image.width * scale), round(image.height * scale)), random)


def cropped(image: Image.Image, random: Random) -> Image.Image:
    area = random.choice([0.5, random.uniform(0.5, 0.9)])
    wide = area ** random.uniform(0.2, 0.8)
    width, height = round(image.width * wide), round(image.height * area / wide)
    left, top = random.integers(np.subtract(image.size, (width, height)) + 1).tolist()
    return image.crop((left, top, left + width, top + height))


def turned(image: Image.Image, random: Random) -> Image.Image:
    resampling = (Image.Resampling.NEAREST, *_FILTERS[:2])[random.integers(3)]
    fill = ("black", "white")[random.integers(2)]
    return image.rotate(random.uniform(0, 360), resampling, random.random() < 0.5, fillcolor=fill)


def toned(image: Image.Image, random: Random) -> Image.Image:
    gamma = 2 ** random.uniform(-0.7, 0.7)
    image = image.point(lambda level: 255 * (level / 255) ** gamma)
    for enhancer in (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color):
        image = enhancer(image).enhance(random.uniform(0.7, 1.35))
    return image


def captioned(image: Image.Image, random: Random) -> Image.Image:
    above, below = (round(image.height * random.uniform(0.1, 0.25)) for _ in range(2))
    paper, ink = random.permutation(["white", "black"]).tolist()
    image = ImageOps.expand(image, (0, above, 0, below * random.integers(2)), paper)
    face = font(2, max(above // 2, 8))
    ImageDraw.Draw(image).text((image.width / 2, above / 2), words(random, 4), ink, face, "mm")
    return image


def several(image: Image.Image, random: Random) -> Image.Image:
    image = toned(ImageOps.mirror(cropped(image, random)), random)
    return compressed(resized(image, (image.width * 2 // 3, image.height * 2 // 3), random), 50)


EDITS: dict[str, Edit] = {
    "JPEG at quality 25": lambda image, _: compressed(image, 25),
    "Thumbnail, 64 to 200": thumbnail,
    "Thumbnail, 32x32": lambda image, random: resized(image, (32, 32), random),
    "Squashed to a square": lambda image, random: resized(image, (256, 256), random),
    "Crop, down to half": cropped,
    "Mirror": lambda image, _: ImageOps.mirror(image),
    "Quarter turn": lambda image, random: image.rotate(90 * random.integers(1, 4), expand=True),
    "Any turn": turned,
    "Grey": lambda image, _: image.convert("L"),
    "Tone": toned,
    "Stamp": lookalikes.stamped,
    "Caption bars": captioned,
    "Screenshot": lookalikes.screenshot,
    "Crop, mirror, tone and JPEG": several,
}


def form(random: Random) -> Image.Image:
    """One invoice, in which only a number and a sum change."""
    image = lookalikes.page(np.random.default_rng(0))
    draw = ImageDraw.Draw(image)
    draw.text((380, 38), f"No. {random.integers(10**5):05}", "black", font(0, 14))
    draw.text((380, 650), f"Due: {random.integers(1000)}.00", "black", font(0, 14))
    return image


def next_frame(image: Image.Image, random: Random) -> Image.Image:
    """The next of a burst: either all of it sways by a pixel or two, or one part moves."""
    rows, cols = np.indices(image.size[::-1], float)
    if random.random() < 0.5:
        sway = gaussian_filter(random.normal(size=(2, *rows.shape)), (0, 30, 30))
        down, across = sway / sway.std() * random.uniform(1, 2)
    else:
        centre = random.uniform(0.35, 0.65, 2) * rows.shape
        part = np.hypot(rows - centre[0], cols - centre[1]) < random.uniform(0.1, 0.2) * len(rows)
        down, across = gaussian_filter(part * 1.0, 2) * random.choice([-9, -5, 5, 9], (2, 1, 1))
    bands = [
        map_coordinates(b, (rows + down, cols + across), mode="nearest") for b in image.split()
    ]
    return Image.fromarray(np.dstack(bands))


def collage(first: Image.Image, second: Image.Image, random: Random) -> Image.Image:
    gap, second = random.choice([0, 8]), ImageOps.contain(second, (10**4, first.height))
    image = Image.new("RGB", (first.width + gap + second.width, first.height), "white")
    image.paste(first)
    image.paste(second, (first.width + gap, 0))
    return image


def _hard_cases(photos: Iterator[Image.Image], random: Random) -> Iterator[tuple[str, Image.Image]]:
    """Pictures that are no copies of each other, nor of any other."""
    for number in range(10**9):
        yield lookalikes.lookalike(number, next(photos), random)
        if number % 3 == 0:
            yield "form", form(random)
        if number % 7 == 0:
            first, second = next(photos), next(photos)
            yield from (("burst", first), ("burst", next_frame(first, random)))
            for _ in range(2):
                text = words(random, 3).upper()
                meme, place = second.copy(), (second.width / 2, 30)
                ImageDraw.Draw(meme).text(
                    place, text, "white", font(2, 30), "mm", stroke_width=2, stroke_fill="black"
                )
                yield "template", meme
            first, second = next(photos), next(photos)
            yield from (("collage", i) for i in (first, second, collage(first, second, random)))


def write_collection(files: Sequence[Path], folder: Path, count: int, seed: int = 0) -> None:
    """`count` files: a fifth are copies and a tenth look-alikes.

    A name is `FAMILY~KIND.jpg`. Files are copies exactly when they are of one family.
    """
    random, photos = np.random.default_rng(seed), (Image.open(f).convert("RGB") for f in files)
    folder.mkdir(parents=True)
    copies, unlike = count // 5, count // 10
    for family in range(count - copies - unlike):
        (photo := next(photos)).save(folder / f"{family:06}~photo.jpg", quality=90)
        if family < copies:
            name, edit = list(EDITS.items())[family % len(EDITS)]
            edit(photo, random).save(folder / f"{family:06}~{name}.jpg", quality=85)
    for family, (kind, image) in enumerate(_hard_cases(photos, random), count - unlike):
        if family == count:
            break
        image.save(folder / f"{family:06}~{kind}.jpg", quality=90)
