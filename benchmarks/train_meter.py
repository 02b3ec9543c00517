"""Train the noise meter that `denoise` ships, on simulated cameras. It needs torch.

    python benchmarks/train_meter.py PHOTOS... --work DIR

PHOTOS are folders of ordinary JPEG photos. The examples are kept in the work folder.
"""

import argparse
import string
from pathlib import Path

import numpy as np
import torch
from cameras import Shot, log_uniform, saved, shared, shoot, subject
from PIL import Image, ImageDraw, ImageFilter, ImageFont
from torch import nn

from patchspark.core.restore import meter
from patchspark.core.restore.planes import luma
from patchspark.imaging.decode import to_float
from patchspark.imaging.encode import to_uint8

SIDE = 256
WIDTH, HEADS, VALUES = 64, 4, 24
EXAMPLES = (7000, 4000)  # ordinary and harsh
STEPS, HELD_OUT = 10_000, 500
TARGET = Path(meter.__file__).parent / "builtin" / "meter.npz"


def drawing(rng: np.random.Generator) -> np.ndarray:
    """Lines, fills and text, with or without smooth edges."""

    def colour() -> tuple[int, ...]:
        return tuple(rng.integers(256, size=3).tolist())

    zoom = int(rng.integers(1, 3))
    page = Image.new("RGB", (SIDE * zoom,) * 2, colour() if rng.random() < 0.5 else "white")
    draw = ImageDraw.Draw(page)
    for _ in range(int(log_uniform(rng, 1, 200))):
        points = rng.uniform(0, page.width, 6).tolist()
        draw.polygon(points, colour() if rng.random() < 0.3 else None, colour())
    size, ink = int(rng.integers(8, 20)) * zoom, colour()
    for top in range(0, int(rng.integers(2 * page.height)), size):
        words = "".join(rng.choice(list(string.ascii_letters + " " * 9), 70))
        draw.text((0, top), words, ink, ImageFont.load_default(size))
    return to_float(np.asarray(page.reduce(zoom)))


def example(photo: Image.Image, rng: np.random.Generator) -> tuple[Shot, bool]:
    """A picture, and whether noise was added to it."""
    kind = rng.random()
    if 0.2 < kind < 0.22 or kind > 0.99:
        clean = drawing(rng)
    elif kind < 0.2 or kind > 0.9:
        left, top = (int(rng.integers(length - SIDE + 1)) for length in photo.size)
        clean = to_float(np.asarray(photo.crop((left, top, left + SIDE, top + SIDE))))
    else:
        clean = subject(photo, SIDE, rng)
    if kind < 0.2:
        return Shot(clean, clean, to_uint8(clean)), False
    if kind < 0.32:
        return Shot(clean, clean, saved(clean, rng, lossless=0.4)), False
    if kind < 0.85:
        return shoot(clean, log_uniform(rng, 1.3, 16), rng), True
    channels = 1 if rng.random() < 0.15 else 3
    white = rng.standard_normal((SIDE, SIDE, channels), np.float32) * log_uniform(rng, 3, 70) / 255
    noisy = (clean + white).clip(0, 1)
    return Shot(clean, noisy, saved(noisy, rng, lossless=0.65)), True


def harsh_example(photo: Image.Image, rng: np.random.Generator) -> tuple[Shot, bool]:
    """The hard cases: coarse grain under strong compression, and clean detail that resembles it."""
    kind = rng.random()
    if kind < 0.15:
        scale = max(rng.uniform(0.5, 0.9), SIDE / min(photo.size))
        small = photo.resize([round(side * scale) for side in photo.size], Image.Resampling.LANCZOS)
        sharp = small.filter(ImageFilter.UnsharpMask(1, int(rng.integers(120)), 0))
        clean = to_float(np.asarray(sharp)[-SIDE:, -SIDE:])
        return Shot(clean, clean, saved(clean, rng, lossless=0.6)), False
    clean = subject(photo, SIDE, rng)
    if kind < 0.3:
        return Shot(clean, clean, shared(clean, rng)), False
    return shoot(clean, log_uniform(rng, 2, 12), rng, harsh=True), True


def measured(shot: Shot, grey: bool) -> tuple[np.ndarray, np.ndarray]:
    """The meter's input, and the noise's power in each block and band."""
    pictures = [shot.truth, shot.developed, shot.saved]
    if grey:
        pictures = [luma(to_float(picture))[..., None] for picture in pictures]
        pictures[2] = to_uint8(pictures[2])
    truth, developed, file = (meter.cut_blocks(picture) for picture in pictures)
    # What JPEG does to the picture itself is not noise.
    power = np.minimum(meter.band_power(file - truth), 2 * meter.band_power(developed - truth))
    return meter.describe(file), power


def make_examples(folders: list[list[Path]], count: int, harsh: bool) -> dict[str, np.ndarray]:
    rng, rows = np.random.default_rng(int(harsh)), []
    while len(rows) < count:
        files = folders[rng.integers(len(folders))]
        photo = Image.open(files[rng.integers(len(files))]).convert("RGB")
        if min(photo.size) >= SIDE:
            shot, noisy = (harsh_example if harsh else example)(photo, rng)
            rows.append((*measured(shot, grey=rng.random() < 0.08), noisy))
    names = ("rows", "power", "noisy")
    return dict(zip(names, (np.float32(column) for column in zip(*rows, strict=True)), strict=True))


class Meter(nn.Module):
    """The network that `meter._network` runs."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.first, self.second = nn.Linear(features, WIDTH), nn.Linear(WIDTH, WIDTH)
        self.attend, self.value = nn.Linear(WIDTH, HEADS), nn.Linear(WIDTH, VALUES)
        self.gather = nn.Linear(HEADS * (VALUES + features), 2 * WIDTH)
        self.answer = nn.Linear(2 * WIDTH, 1 + 3 * len(meter.FREQUENCIES) + len(meter.TONES))

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        encoded = self.second(self.first(rows).relu()).relu()
        pooled = self.attend(encoded).softmax(1).mT @ torch.cat([self.value(encoded), rows], 2)
        return self.answer(self.gather(pooled.flatten(1)).relu())


def losses(
    answers: torch.Tensor, tones: torch.Tensor, power: torch.Tensor, noisy: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """Of the belief; and of the log deviation, over the picture and block by block."""
    spectrum, gains = answers[:, 1 : -len(meter.TONES)], answers[:, -len(meter.TONES) :]
    local = (tones * gains[:, None]).sum(2, keepdim=True)
    expected, found = (2 * (spectrum[:, None] + local)).exp() + 0.1, power.flatten(2) + 0.1
    whole = (expected.mean(1) / found.mean(1)).log().abs().mean(1) / 2
    blocks = (expected / found).log().mean(2)
    shape = (blocks - blocks.mean(1, keepdim=True)).abs().mean(1) / 2
    error = whole + shape + 0.02 * gains.square().mean(1)
    belief = nn.functional.binary_cross_entropy_with_logits(answers[:, 0], 0.01 + 0.98 * noisy)
    return belief, (error * noisy).sum() / noisy.sum()


def train(examples: dict[str, np.ndarray], steps: int) -> Meter:
    torch.manual_seed(0)
    rows, power, noisy = (torch.tensor(examples[name]) for name in ("rows", "power", "noisy"))
    hats = [np.interp(rows[..., 0], meter.TONES, hat) for hat in np.eye(len(meter.TONES))]
    tones = torch.tensor(np.stack(hats, axis=2), dtype=torch.float32)
    network = Meter(rows.shape[2])
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.1, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 4e-3, total_steps=steps)
    for _ in range(steps):
        batch = torch.randint(HELD_OUT, len(rows), (48,))
        seen = rows[batch][:, torch.randperm(rows.shape[1])[:40]]
        answers = network(seen + 0.05 * torch.randn_like(seen))
        belief, error = losses(answers, tones[batch], power[batch], noisy[batch])
        optimiser.zero_grad()
        (0.5 * belief + error).backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1)
        optimiser.step()
        schedule.step()
    with torch.no_grad():
        answers, held = network(rows[:HELD_OUT]), np.s_[:HELD_OUT]
        error = losses(answers, tones[held], power[held], noisy[held])[1]
        right = ((answers[:, 0] > 0) == noisy[held]).float().mean()
    print(f"held out: {right:.1%} rightly called noisy or clean, loss on the level {error:.3f}")
    return network


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, nargs="+")
    parser.add_argument("--work", type=Path, required=True)
    arguments = parser.parse_args()
    folders, sets = [sorted(folder.rglob("*.jpg")) for folder in arguments.photos], []
    for harsh, count in enumerate(EXAMPLES):
        kept = arguments.work / f"meter-{count}.npz"
        if not kept.exists():
            np.savez(kept, **make_examples(folders, count, bool(harsh)))
        sets.append(dict(np.load(kept)))
    network = train({name: np.concatenate([one[name] for one in sets]) for name in sets[0]}, STEPS)
    np.savez(TARGET, **{name: value.numpy() for name, value in network.state_dict().items()})


if __name__ == "__main__":
    main()
