"""Train the network that tells `upscale` how its input was shrunk. It needs torch.

python benchmarks/train_reduction.py PHOTOS... --work DIR
"""

from functools import partial

import numpy as np
import torch
from PIL import Image
from shrinking import KERNELS, page, saved, shrunk
from torch import nn
from training import Attention, Examples, Workshop, ship

from patchspark.core.restore.compression import declared_compression
from patchspark.core.restore.reduction import KINDS, WINDOW, describe
from patchspark.imaging.decode import read_picture

PICTURES, REDUCTIONS, ROWS = 3000, 8, 96
STEPS, BATCH, SEEN, WIDTH, HELD_OUT = 14_000, 64, 56, 80, 2000
SHARES = {
    "bicubic": 0.4,
    "bilinear": 0.05,
    "lanczos": 0.1,
    "box": 0.15,
    "nearest": 0.18,
    "sharpened": 0.12,
}
PAGES, LOSSLESS = 0.1, 0.5


def subject(shop: Workshop, rng: np.random.Generator) -> Image.Image:
    """Some photos are made crisper by shrinking, and some as soft as a camera's at full size."""
    if rng.random() < PAGES:
        return page(360, rng)
    photo = shop.photo(rng, 240)
    scale = rng.choice([1, rng.uniform(0.6, 0.9), rng.uniform(1.1, 1.8)], p=[0.65, 0.23, 0.12])
    size = [round(side * scale) for side in photo.size]
    photo = photo.resize(size, Image.Resampling.BICUBIC)
    return photo.crop((0, 0, *(min(side, 504) // 12 * 12 for side in size)))


def reductions(shop: Workshop, rng: np.random.Generator) -> Examples:
    """Several of one picture, so that only their differences can be learnt."""
    picture, rows = subject(shop, rng), []
    kernels = rng.choice(list(SHARES), REDUCTIONS, p=list(SHARES.values()))
    for kernel in kernels:
        factor = int(rng.choice([2, 2, 2, 3, 4]))
        file = saved(shrunk(picture, factor, kernel, rng), rng, LOSSLESS)
        colour = read_picture(file).colour
        described = describe(colour, declared_compression(colour, file), factor)
        rows.append(described[np.resize(rng.permutation(len(described)), ROWS)])
    kinds = [KINDS.index(KERNELS[kernel]) for kernel in kernels]
    return {"rows": np.float16(rows), "kinds": np.array(kinds)}


def train(examples: Examples) -> Attention:
    torch.manual_seed(0)
    rows, kinds = (torch.from_numpy(examples[name]).flatten(0, 1) for name in ("rows", "kinds"))
    network, rng = Attention(rows.shape[2], len(KINDS), WIDTH), np.random.default_rng(0)

    def loss() -> torch.Tensor:
        batch = torch.randint(HELD_OUT, len(rows), (BATCH,))
        seen = rows[batch][:, torch.randperm(ROWS)[:SEEN]].float()
        windows = seen[..., : WINDOW**2].unflatten(2, (WINDOW, WINDOW))
        posed = windows.rot90(int(rng.integers(4)), (2, 3)) * rng.choice([1, -1])
        windows[...] = posed.mT if rng.random() < 0.5 else posed
        with torch.autocast("cpu", torch.bfloat16):
            return nn.functional.cross_entropy(network(seen), kinds[batch])

    network.fit(loss, STEPS)
    with torch.no_grad():
        answers = network(rows[:HELD_OUT].float()).argmax(1)
    table = torch.bincount(kinds[:HELD_OUT] * len(KINDS) + answers).reshape(len(KINDS), -1)
    print(f"held out, a row for each true kind of {KINDS}:\n{table.numpy()}")
    return network


def main() -> None:
    shop = Workshop(__doc__)
    make = partial(reductions, shop, np.random.default_rng(0))
    ship("reduction", train(shop.examples("reduction", PICTURES, make)), np.float16)


if __name__ == "__main__":
    main()
