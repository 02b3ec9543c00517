"""Train the noise meter that `denoise` ships, on simulated cameras. It needs torch.

python benchmarks/train_meter.py PHOTOS... --work DIR
"""

import string
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from cameras import Shot, log_uniform, saved, shared, shoot, subject
from PIL import Image, ImageDraw, ImageFilter, ImageFont
from scipy.ndimage import gaussian_filter
from shrinking import sharp_square
from skimage.util import montage, view_as_windows
from torch import nn
from training import Attention, Examples, Workshop, ship

from patchspark.core.restore import meter
from patchspark.core.restore.planes import luma
from patchspark.imaging.decode import to_float
from patchspark.imaging.encode import to_uint8

SIDE = 256
WIDTH = 64
STEPS, HELD_OUT = 24_000, 500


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


def web_example(photo: Image.Image, rng: np.random.Generator) -> tuple[Shot, bool]:
    """A small photo, whose detail is as fine as its noise."""
    clean, kind = to_float(np.asarray(sharp_square(photo, SIDE, rng))), rng.random()
    level, save = log_uniform(rng, 5, 22), shared if rng.random() < 0.7 else saved
    if kind < 0.2:
        return Shot(clean, clean, to_uint8(clean)), False
    if kind < 0.42:
        return Shot(clean, clean, save(clean, rng)), False
    if kind < 0.67:
        return shoot(clean, level, rng, harsh=rng.random() < 0.4), True
    grain = rng.standard_normal((SIDE, SIDE, 4), np.float32)
    angle = np.clip(rng.uniform(-0.8, 2), 0, np.pi / 2)  # from independent channels to grey grain
    grain = np.cos(angle) * grain[..., :3] + np.sin(angle) * grain[..., 3:]
    grain = gaussian_filter(grain, rng.uniform(0, 1.2), axes=(0, 1))
    noisy = np.float32(clean + level / 255 * grain / grain.std()).clip(0, 1)
    return Shot(clean, noisy, save(noisy, rng)), True


def texture_example(photo: Image.Image, rng: np.random.Generator) -> tuple[Shot, bool]:
    """Clean, and with no quiet block: a photo's busiest ones, or heaps of small shapes."""
    if rng.random() < 0.2:
        photo, largest = Image.new("RGB", (2 * SIDE, 2 * SIDE)), log_uniform(rng, 8, 60)
        draw, saturation = ImageDraw.Draw(photo), log_uniform(rng, 5, 80)
        for _ in range(int(min(1e6 / largest**2, 4000))):
            colour = (rng.uniform(0, 255) + rng.normal(0, saturation, 3)).clip(0, 255).astype(int)
            circle = (*rng.uniform(0, photo.width, 2), rng.uniform(0.2, 1) * largest)
            draw.regular_polygon(circle, int(rng.integers(3, 20)), fill=tuple(colour.tolist()))
        photo = photo.reduce(int(rng.integers(2, 5)))
    else:
        scale = min(rng.uniform(0.5, 1.5), 1)
        photo = photo.resize([round(side * scale) for side in photo.size], Image.Resampling.LANCZOS)
    photo = photo.convert("L").convert("RGB") if rng.random() < 0.35 else photo
    shape = (meter.BLOCK, meter.BLOCK, 3)
    blocks = view_as_windows(to_float(np.asarray(photo)), shape, meter.BLOCK).reshape(-1, *shape)
    busiest = np.argsort(np.median(np.abs(np.diff(blocks[..., 1])), axis=(1, 2)))[-16:]
    clean = montage(blocks[rng.choice(busiest, (SIDE // meter.BLOCK) ** 2)], channel_axis=3)
    return Shot(clean, clean, saved(clean, rng, lossless=0.7)), False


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


def measured_example(shop: Workshop, kind: Callable, rng: np.random.Generator) -> Examples:
    shot, noisy = kind(shop.photo(rng, SIDE), rng)
    rows, power = measured(shot, grey=rng.random() < 0.08)
    return {"rows": rows, "power": np.float32(power), "noisy": np.float32(noisy)}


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


def train(examples: Examples, steps: int) -> Attention:
    torch.manual_seed(0)
    rows, power, noisy = (torch.tensor(examples[name]) for name in ("rows", "power", "noisy"))
    hats = [np.interp(rows[..., 0], meter.TONES, hat) for hat in np.eye(len(meter.TONES))]
    tones = torch.tensor(np.stack(hats, axis=2), dtype=torch.float32)
    network = Attention(rows.shape[2], 1 + 3 * len(meter.FREQUENCIES) + len(meter.TONES), WIDTH)

    def loss() -> torch.Tensor:
        batch = torch.randint(HELD_OUT, len(rows), (48,))
        seen = rows[batch][:, torch.randperm(rows.shape[1])[:40]]
        answers = network(seen + 0.05 * torch.randn_like(seen))
        belief, error = losses(answers, tones[batch], power[batch], noisy[batch])
        return 0.5 * belief + error

    network.fit(loss, steps)
    with torch.no_grad():
        answers, held = network(rows[:HELD_OUT]), np.s_[:HELD_OUT]
        error = losses(answers, tones[held], power[held], noisy[held])[1]
        right = ((answers[:, 0] > 0) == noisy[held]).float().mean()
    print(f"held out: {right:.1%} rightly called noisy or clean, loss on the level {error:.3f}")
    return network


def main() -> None:
    shop, sets = Workshop(__doc__), []
    counts = {example: 7000, harsh_example: 4000, web_example: 7500, texture_example: 2000}
    for seed, (kind, count) in enumerate(counts.items()):
        make = partial(measured_example, shop, kind, np.random.default_rng(seed))
        sets.append(shop.examples("meter", count, make))
    examples = {name: np.concatenate([one[name] for one in sets]) for name in sets[0]}
    ship("meter", train(examples, STEPS))


if __name__ == "__main__":
    main()
