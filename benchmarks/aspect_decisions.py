"""How often `aspect restore` mends a squashed photo, and how often it changes a sound one.

python benchmarks/aspect_decisions.py PHOTOS [COUNT]

PHOTOS is a folder of sound photos that the model has not met. Each case is written as JPEG files
and goes through the verb with its default options.
"""

import math
import random
import sys
import tempfile
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from PIL import Image, ImageOps

import patchspark
from patchspark.core.aspect.model import Model
from patchspark.core.aspect.restoration import RestoredShape, decide_all, look_at
from patchspark.imaging.inputs import list_inputs

WIDE, STANDARD = 16 / 9, 4 / 3
FRAMES, DRAWS = 10, 1000

# The true ratio, to which each landscape photo is cropped, and the size at which it is stored.
CASES = {
    "16:9 shown as 4:3": (WIDE, (480, 360)),
    "4:3 shown as 16:9": (STANDARD, (640, 360)),
    "sound 16:9": (WIDE, (640, 360)),
    "sound 4:3": (STANDARD, (480, 360)),
}
RARER_CASES = {
    "16:9 stored as 720x576": (WIDE, (720, 576)),
    "16:9 stored as 720x480": (WIDE, (720, 480)),
    "4:3 with its sides swapped": (STANDARD, (360, 480)),
    "4:3 shown as a square": (STANDARD, (400, 400)),
    "sound square": (1, (400, 400)),
    "sound 9:16": (9 / 16, (216, 384)),
    "sound 2.35:1": (2.35, (564, 240)),
}
"""These take a quarter of the photos."""


def stored(photo: Image.Image, ratio: float, size: tuple[int, int], file: Path) -> Path:
    width = min(photo.width, photo.height * ratio)
    crop = ImageOps.fit(photo, (round(width), round(width / ratio)))
    crop.resize(size, Image.Resampling.LANCZOS).save(file, quality=90)
    return file


def is_right(result: RestoredShape, ratio: float) -> bool:
    return math.isclose(result.width / result.height, ratio, rel_tol=0.03)


def show(name: str, outcomes: Sequence[bool]) -> None:
    print(f"{name}: {sum(outcomes)} of {len(outcomes)} right ({sum(outcomes) / len(outcomes):.1%})")


def together(frames: Sequence[Path], ratio: float) -> list[bool]:
    """The decisions of `--together` on random draws of frames, each of which is read once."""
    model, draw = Model.load(), random.Random(0).sample
    looks = [look_at(model, image) for image in list_inputs(frames)]
    decisions = (decide_all(draw(looks, FRAMES), "camera", True)[0] for _ in range(DRAWS))
    return [math.isclose(each.prediction.ratio, ratio, rel_tol=0.03) for each in decisions]


def main(folder: str, count: str = "100") -> None:
    files = sorted(
        file for file in Path(folder).rglob("*") if file.suffix.lower() in (".jpg", ".jpeg")
    )
    random.Random(0).shuffle(files)
    landscapes = (file for file in files if (size := Image.open(file).size)[0] > size[1])
    photos = [Image.open(file).convert("RGB") for file in islice(landscapes, int(count))]
    for name, (ratio, size) in (CASES | RARER_CASES).items():
        with tempfile.TemporaryDirectory() as work:
            chosen = photos if name in CASES else photos[: len(photos) // 4]
            frames = [
                stored(photo, ratio, size, Path(work, f"{n}.jpg")) for n, photo in enumerate(chosen)
            ]
            results = patchspark.restore_aspect(frames).images
            show(name, [is_right(result, ratio) for result in results])
            if name in CASES:
                show(f"  {FRAMES} together", together(frames, ratio))
    results = patchspark.restore_aspect(files[: int(count)]).images
    show("sound, as they are", [not result.changed for result in results])


if __name__ == "__main__":
    main(*sys.argv[1:])
