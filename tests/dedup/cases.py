"""Pictures for the tests of `dedup`, and ways to read its answers."""

from collections import defaultdict
from pathlib import Path

from PIL import Image, ImageDraw, ImageOps

import patchspark
from tests.pictures import photo


def demo(name):
    file = Path(patchspark.__file__).parent / "demo_photos" / f"{name}.jpg"
    return ImageOps.fit(Image.open(file).convert("RGB"), (320, 240))


def made_up(seed, height=150, width=200):
    return Image.fromarray(photo(seed, height, width))


def lettered(image, text, place=(20, 20), ink="white", size=28):
    image = image.copy()
    ImageDraw.Draw(image).text(place, text, ink, font_size=size)
    return image


def pasted(ground, image, place):
    ground = ground.copy()
    ground.paste(image, place)
    return ground


def write(folder, pictures, quality=90):
    folder.mkdir(parents=True, exist_ok=True)
    for name, picture in pictures.items():
        picture.save(folder / f"{name}.jpg", quality=quality)
    return folder


def groups_of(result):
    """The names of each keeper's copies, by the keeper's name."""
    groups = defaultdict(list)
    for row in sorted(result.groups.to_pylist(), key=lambda row: not row["keep"]):
        groups[row["group"]].append(Path(row["source"]).stem)
    return {keeper: set(copies) for keeper, *copies in groups.values()}


def found_among(folder, pictures, **options):
    return groups_of(patchspark.dedup(corpus=write(folder, pictures), workers=1, **options))
