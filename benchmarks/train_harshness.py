"""Train the network that tells `upscale` when to soften its input. It needs torch.

    python benchmarks/train_harshness.py PHOTOS... --work DIR

PHOTOS are folders of ordinary JPEG photos. The examples are kept in the work folder.
"""

import argparse
import io
import string
from collections import OrderedDict
from collections.abc import Callable
from functools import partial
from pathlib import Path

import matplotlib
import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFilter, ImageFont
from scipy.fft import dctn
from torch import nn
from train_meter import drawing

from patchspark.core.restore import harshness
from patchspark.core.restore.compression import standard_steps
from patchspark.core.restore.quantisation import Quantiser
from patchspark.imaging.decode import to_float
from patchspark.imaging.encode import encode, to_uint8

PHOTOS, PAGES, REDUCTIONS = 2000, 700, 10
STEPS, WIDTH = 6000, 48
KINDS = {
    "BICUBIC": 0.42,
    "BILINEAR": 0.05,
    "LANCZOS": 0.08,
    "BOX": 0.07,
    "NEAREST": 0.2,
    "unsmoothed": 0.07,
    "sharpened": 0.11,
}
CASCADE_ERROR = 0.65  # about what is left of bicubic's squared error, on an input that suits it
FONTS = Path(matplotlib.get_data_path()) / "fonts" / "ttf"
TARGET = Path(harshness.__file__).parent / "builtin" / "harshness.npz"


def page(rng: np.random.Generator) -> Image.Image:
    """Lines of words, rules and boxes, as in a document, a chart or a screenshot."""
    paper = int(rng.choice([255, 255, 240, 30]))
    picture = Image.new("L", tuple(rng.integers(240, 520, 2).tolist()), paper)
    draw, ink = ImageDraw.Draw(picture), abs(paper - int(rng.integers(130, 256)))
    for _ in range(rng.integers(12)):
        left, top, right, bottom = np.sort(rng.integers(-50, 550, (2, 2)), axis=0).ravel().tolist()
        shape = draw.rectangle if rng.random() < 0.8 else draw.ellipse
        fill, edge = rng.integers(256, size=2).tolist()
        shape((left, top, right, bottom), fill if rng.random() < 0.3 else None, edge)
    size = int(rng.integers(9, 28))
    font = ImageFont.truetype(
        FONTS / f"DejaVu{rng.choice(['Sans', 'Serif', 'SansMono'])}.ttf", size
    )
    for top in range(0, picture.height, int(size * rng.uniform(1.2, 5))):
        words = "".join(rng.choice(list(string.ascii_lowercase + " " * 6), rng.integers(5, 60)))
        draw.text((int(rng.integers(60)), top), words, ink, font)
    return picture


def reduced(picture: Image.Image, factor: int, kind: str, rng: np.random.Generator) -> Image.Image:
    size = (picture.width // factor, picture.height // factor)
    if kind == "unsmoothed":  # as OpenCV and graphics cards interpolate
        scaling = (factor, 0, 0, 0, factor, 0)
        return picture.transform(size, Image.Transform.AFFINE, scaling, Image.Resampling.BILINEAR)
    if kind == "sharpened":
        mask = ImageFilter.UnsharpMask(rng.uniform(0.5, 1), int(rng.integers(30, 120)), 0)
        return picture.resize(size, Image.Resampling.LANCZOS).filter(mask)
    return picture.resize(size, Image.Resampling[kind])


def loses(truth: Image.Image, small: Image.Image) -> bool:
    """Whether the cascade would do worse than bicubic, worked out without running it.

    The cascade is taken to amplify whatever sets its input apart from a bicubic reduction.
    """

    def bicubic_error(image: Image.Image) -> float:
        large = image.resize(truth.size, Image.Resampling.BICUBIC)
        return float(np.square(np.float32(large) - np.float32(truth)).mean()) + 0.2

    ideal = truth.resize(small.size, Image.Resampling.BICUBIC)
    given, wanted = (dctn(np.float32(image), norm="ortho") for image in (small, ideal))
    heights = [np.sin(np.pi / 2 * np.arange(n, dtype=np.float32) / n) ** 2 for n in given.shape]
    passed = np.outer(*(1 - 0.35 * height**3 for height in heights))
    error = np.square((given - wanted) / passed).mean() + CASCADE_ERROR * bicubic_error(ideal)
    return bool(error > bicubic_error(small))


def example(picture: Image.Image, rng: np.random.Generator) -> tuple[np.ndarray, bool]:
    factor, kind = int(rng.choice([2, 2, 3, 4])), rng.choice(list(KINDS), p=list(KINDS.values()))
    width, height = (int(n * rng.uniform(0.5, 1)) // factor * factor for n in picture.size)
    left, top = rng.integers([picture.width - width + 1, picture.height - height + 1]).tolist()
    truth = picture.crop((left, top, left + width, top + height))
    small = file = reduced(truth, factor, kind, rng)
    quantiser = None
    if rng.random() < 0.4:
        quality = int(rng.integers(20, 98))
        file = Image.open(io.BytesIO(encode(np.asarray(small), "JPEG", quality=quality)))
        quantiser = Quantiser(standard_steps()[quality - 1, 0])
    row = harshness.describe(to_float(np.asarray(file))[..., None], factor, quantiser)
    return row, loses(truth, small)


def photo(folders: list[list[Path]], rng: np.random.Generator) -> Image.Image:
    """Or, now and then, a drawing."""
    if rng.random() < 0.08:
        return Image.fromarray(to_uint8(drawing(rng)))
    files = folders[rng.integers(len(folders))]
    return Image.open(files[rng.integers(len(files))])


def make_examples(
    source: Callable[[np.random.Generator], Image.Image], count: int
) -> dict[str, np.ndarray]:
    rng, rows = np.random.default_rng(0), []
    for _ in range(count):
        picture = source(rng).convert("L")
        rows += [example(picture, rng) for _ in range(REDUCTIONS)]
    columns = (np.float32(column) for column in zip(*rows, strict=True))
    return dict(zip(("rows", "harsh"), columns, strict=True))


def train(examples: dict[str, np.ndarray]) -> nn.Module:
    torch.manual_seed(0)
    rows, harsh = (torch.tensor(examples[name]) for name in ("rows", "harsh"))
    network = nn.Sequential(
        OrderedDict(
            first=nn.Linear(rows.shape[1], WIDTH),
            first_bend=nn.ReLU(),
            second=nn.Linear(WIDTH, WIDTH),
            second_bend=nn.ReLU(),
            answer=nn.Linear(WIDTH, 1),
        )
    )
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-2, total_steps=STEPS)
    held = len(rows) // 10
    for _ in range(STEPS):
        batch = torch.randint(held, len(rows), (256,))
        odds = network(rows[batch])[:, 0]
        optimiser.zero_grad()
        nn.functional.binary_cross_entropy_with_logits(odds, harsh[batch]).backward()
        optimiser.step()
        schedule.step()
    right = ((network(rows[:held])[:, 0] > 0) == harsh[:held]).float().mean()
    print(f"held out: {right:.1%} right")
    return network


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, nargs="+")
    parser.add_argument("--work", type=Path, required=True)
    arguments = parser.parse_args()
    folders, sets = [sorted(folder.rglob("*.jpg")) for folder in arguments.photos], []
    for source, count in ((partial(photo, folders), PHOTOS), (page, PAGES)):
        kept = arguments.work / f"harshness-{count}.npz"
        if not kept.exists():
            np.savez(kept, **make_examples(source, count))
        sets.append(dict(np.load(kept)))
    network = train({name: np.concatenate([one[name] for one in sets]) for name in sets[0]})
    np.savez(TARGET, **{name: values.numpy() for name, values in network.state_dict().items()})


if __name__ == "__main__":
    main()
