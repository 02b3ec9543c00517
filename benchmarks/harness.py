"""What the search benchmarks share: test photos, and timing a command as a whole process."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageOps

import patchspark

SIDE = 512


@dataclass(frozen=True)
class Timing:
    seconds: float
    peak_megabytes: float
    output: str
    cpu_seconds: float

    @property
    def summary(self) -> dict[str, Any]:
        return json.loads(self.output)


def timed(arguments: Sequence[object], environment: dict[str, str] | None = None) -> Timing:
    """Run Python with these arguments, from its start to its exit."""
    environment = dict(environment or os.environ)
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
    started = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, *map(str, arguments)], stdout=subprocess.PIPE, text=True, env=environment
    ) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed: {arguments}")
    seconds, busy = time.perf_counter() - started, usage.ru_utime + usage.ru_stime
    return Timing(seconds, usage.ru_maxrss / 1024, output, busy)


def command(*words: object) -> Timing:
    return timed(["-m", "patchspark", *words, "--json"])


def use_one_core() -> None:
    """Pin this process, and so all that it starts."""
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


def photo_files(folder: Path) -> list[Path]:
    """The JPEG files below a folder, in a fixed random order."""
    files = sorted(file for file in folder.rglob("*") if file.suffix.lower() in (".jpg", ".jpeg"))
    return [files[i] for i in np.random.default_rng(0).permutation(len(files))]


def fitted(file: Path, side: int = SIDE) -> Image.Image:
    """The photo with its longer side at `side`."""
    image = Image.open(file).convert("RGB")
    return ImageOps.contain(image, (side, side), Image.Resampling.LANCZOS)


def collage(files: Sequence[Path], across: int, down: int) -> Image.Image:
    """A large picture that is sharp everywhere, which an enlarged photo would not be."""
    canvas = Image.new("RGB", (across * SIDE, down * SIDE))
    for file, (row, col) in zip(files, np.ndindex(down, across), strict=False):
        canvas.paste(ImageOps.fit(fitted(file), (SIDE, SIDE)), (col * SIDE, row * SIDE))
    return canvas


def screenshot(seed: int) -> Image.Image:
    random = np.random.default_rng(seed)
    image = Image.new("RGB", (SIDE, SIDE), "white")
    draw = ImageDraw.Draw(image)
    draw.rectangle((0, 0, 120, SIDE), fill=tuple(random.integers(160, 250, 3).tolist()))
    for top in range(10, SIDE, 22):
        letters = random.choice(list("etaoinshrdlu    "), random.integers(70))
        draw.text((130, top), "".join(letters), fill="black", font_size=13)
    return image


def noise(seed: int) -> Image.Image:
    return Image.fromarray(np.random.default_rng(seed).integers(0, 256, (SIDE, SIDE, 3), np.uint8))


def saved(folder: Path, images: Iterable[Image.Image], suffix: str = ".jpg") -> Path:
    """The images as files, made once."""
    if not folder.exists():
        draft = folder.with_suffix(".draft")
        draft.mkdir(parents=True, exist_ok=True)
        for number, image in enumerate(images):
            image.save(draft / f"{number:05}{suffix}", quality=90)
        draft.rename(folder)
    return folder


def ingested(folder: Path) -> Path:
    corpus = folder.with_name(f"{folder.name}-corpus")
    patchspark.ingest(folder, corpus=corpus, engine="threads")
    return corpus


def print_row(*cells: object, header: bool = False) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)
    if header:
        print_row(*["---"] * len(cells))
