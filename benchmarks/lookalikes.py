"""Makes pictures that share much with each other and are not copies: charts, pages, memes, stamps.

Each function draws its content from `random`, and its common parts from a few fixed styles, so
that a dozen of its pictures already repeat their axes, captions and stamps.
"""

from functools import cache
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

Random = np.random.Generator

_FONTS = ("DejaVuSans.ttf", "DejaVuSerif.ttf", "DejaVuSans-Bold.ttf", "STIXGeneral.ttf")
_TEXT = (
    "the of and to in is that for with as on by this are from at which results were been have"
    " between each model figure table method data first study number value time shown after"
    " report annual growth market river school garden window station evening paper public"
)
_CAPTIONS = (
    ("ONE DOES NOT SIMPLY", "TAKE A GOOD PHOTO"),
    ("WHEN YOU SEE IT", "YOU WILL KNOW"),
    ("WHEN YOU SEE IT", "TOO LATE NOW"),
)
_MARKS = ("© STOCK PHOTO", "SAMPLE", "www.example.com")
_INKS = ("#1f77b4", "#d62728", "#2ca02c", "#222222", "#ff7f0e")


@cache
def font(number: int, size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts/ttf", _FONTS[number]), size)


def words(random: Random, count: int) -> str:
    return " ".join(random.choice(_TEXT.split(), count))


def chart(random: Random) -> Image.Image:
    """Lines, bars or dots, on axes that never change."""
    image = Image.new("RGB", (1280, 960), "white")
    draw, kind, ruled = ImageDraw.Draw(image), random.integers(3), random.random() < 0.5
    for step in range(6):
        x, y = 160 + 200 * step, 840 - 144 * step
        draw.line((150, y, 1160 if ruled else 160, y), "#bbbbbb", 2)
        draw.line((x, 840, x, 850), "black", 2)
        draw.text((140, y), f"{step / 5:.1f}", "black", font(0, 28), "rm")
        draw.text((x, 860), str(2000 + 5 * step), "black", font(0, 28), "mt")
    draw.rectangle((160, 120, 1160, 840), outline="black", width=2)
    draw.text((660, 80), "Share of the total, by year", "black", font(0, 34), "mm")
    draw.text((660, 920), "Year of the survey", "black", font(0, 28), "mm")
    xs = np.linspace(200, 1120, (40, 10, 60)[kind])
    ys = (random.uniform(300, 700) + random.normal(0, 40, len(xs)).cumsum()).clip(140, 830)
    if kind == 0:
        draw.line(list(zip(xs, ys, strict=True)), _INKS[0], 4)
    for x, y in zip(xs, ys, strict=True):
        if kind == 1:
            draw.rectangle((x - 32, y, x + 32, 839), _INKS[0])
        elif kind == 2:
            draw.circle((x, y), 8, _INKS[0])
    return image.reduce(2)


def page(random: Random) -> Image.Image:
    """Text under a letterhead."""
    image, face = Image.new("RGB", (520, 680), "white"), int(random.choice([1, 3]))
    draw = ImageDraw.Draw(image)
    draw.text((40, 30), "Quarterly Bulletin", "black", font(2, 24))
    draw.line((40, 66, 480, 66), "black")
    for top in range(90, 640, 20):
        if random.random() < 0.9:
            draw.text((40, top), words(random, 14)[:58], "black", font(face, 14))
    return image


def screenshot(photo: Image.Image, random: Random) -> Image.Image:
    """A photo in a browser's window, beside a menu and above some text."""
    paper, bar, ink = (("white", "#dee1e6", "#202124"), ("#202124", "#35363a", "#e8eaed"))[
        random.integers(2)
    ]
    image = Image.new("RGB", (720, 540), paper)
    draw = ImageDraw.Draw(image)
    draw.rectangle((0, 0, 720, 64), bar)
    for number, colour in enumerate(("#ff5f57", "#febc2e", "#28c840")):
        draw.circle((18 + 20 * number, 16), 6, colour)
    draw.rounded_rectangle((90, 32, 640, 58), 13, paper)
    draw.text((104, 37), "https://www.example.com/gallery/today", ink, font(0, 13))
    for number, entry in enumerate(("Home", "Explore", "Messages", "Bookmarks", "Settings")):
        draw.regular_polygon((26, 104 + 40 * number, 10), 3 + number, fill=_INKS[number])
        draw.text((46, 95 + 40 * number), entry, ink, font(2, 15))
    image.paste(ImageOps.contain(photo, (480, 360)), (190, 90))
    for top in (465, 485, 505):
        draw.text((190, top), words(random, 12)[:64], ink, font(0, 13))
    return image


def meme(photo: Image.Image, random: Random) -> Image.Image:
    """A photo with outlined capitals over it, or under a white bar of text."""
    upper, lower = _CAPTIONS[random.integers(len(_CAPTIONS))]
    image = photo.resize((500, round(500 * photo.height / photo.width)))
    if random.random() < 0.3:
        image = ImageOps.expand(image, (0, 90, 0, 0), "white")
        ImageDraw.Draw(image).text((14, 12), f"{upper}\n{lower}".capitalize(), "black", font(0, 28))
        return image
    draw = ImageDraw.Draw(image)
    for text, top in ((upper, 32), (lower, image.height - 32)):
        draw.text((250, top), text, "white", font(2, 36), "mm", stroke_width=3, stroke_fill="black")
    return image


def logo(random: Random) -> Image.Image:
    """A badge with a shape and a name, 160 pixels a side, on transparency."""
    image = Image.new("RGBA", (640, 640))
    draw, (ground, shape) = ImageDraw.Draw(image), random.choice(_INKS, 2, replace=False)
    if random.random() < 0.6:
        draw.regular_polygon((320, 320, 315), int(random.integers(5, 12)), fill=str(ground))
    draw.polygon([tuple(point) for point in random.uniform(120, 520, (7, 2))], str(shape))
    for centre in random.uniform(150, 490, (3, 2)):
        draw.circle(tuple(centre), random.uniform(25, 70), outline="white", width=16)
    name = "".join(random.choice(list("ABEGKMNQRSZ"), 4))
    draw.text((320, 400), name, "white", font(2, 140), "mm", stroke_width=8, stroke_fill="black")
    return image.resize((160, 160), Image.Resampling.LANCZOS)


def with_logo(photo: Image.Image, mark: Image.Image, random: Random) -> Image.Image:
    """The photo with an RGBA picture somewhere on it."""
    image = photo.copy()
    corner = random.integers(np.maximum(np.subtract(photo.size, mark.size), 1))
    image.paste(mark, tuple(corner.tolist()), mark)
    return image


def stamped(photo: Image.Image, random: Random) -> Image.Image:
    """A photo with a logo, a faint or solid watermark, a grid of them, or a credit bar."""
    kind, text = random.integers(5), _MARKS[random.integers(2)]
    if kind == 0:
        mark = logo(np.random.default_rng(random.integers(2)))
        return with_logo(photo, mark.resize((110, 110)), random)
    layer, (width, height) = Image.new("RGBA", photo.size, (255, 255, 255, 0)), photo.size
    draw = ImageDraw.Draw(layer)
    if kind in (1, 2):
        ink = (255, 255, 255, 255 if kind == 1 else 140)
        draw.text((width / 2, height / 2), text, ink, font(2, 34), "mm")
    elif kind == 3:
        for top in range(0, height, 70):
            draw.text((top % 90, top), f"{text}      " * 6, (255, 255, 255, 110), font(2, 22))
        layer = layer.rotate(25, Image.Resampling.BICUBIC)
    else:
        draw.rectangle((0, height - 40, width, height), "black")
        draw.text((10, height - 20), f"{text}  {_MARKS[2]}", "white", font(2, 17), "lm")
    return Image.alpha_composite(photo.convert("RGBA"), layer).convert("RGB")


def framed(photo: Image.Image, random: Random) -> Image.Image:
    """A photo in a patterned frame, or seen through a round hole in black."""
    image = photo.resize((400, 300))
    if random.random() < 0.3:
        hole = Image.new("L", image.size)
        ImageDraw.Draw(hole).ellipse((10, -30, 390, 330), 255)
        return Image.composite(image, Image.new("RGB", image.size), hole)
    image = ImageOps.expand(ImageOps.expand(image, 4, "white"), 36, "#5a3a1a")
    draw = ImageDraw.Draw(image)
    for left in range(20, image.width, 40):
        for top in (18, image.height - 18):
            draw.regular_polygon((left, top, 13), 3 + left // 40 % 4, left, "#e0c060")
    return image


def lookalike(number: int, photo: Image.Image, random: Random) -> tuple[str, Image.Image]:
    """The name of a kind and a picture of it. Successive numbers take the kinds in turn."""
    if number % 7 < 2:
        drawn = (chart, page)[number % 7]
        return drawn.__name__, drawn(random)
    edit = (screenshot, meme, stamped, stamped, framed)[number % 7 - 2]
    return edit.__name__, edit(photo, random)
