"""Train the network that corrects the drafts of `upscale`. It needs torch, and 6 GB of memory.

python benchmarks/train_polish.py PHOTOS... --work DIR
"""

from functools import partial

import numpy as np
import torch
from shrinking import KERNELS, page, saved, sharp_square, shrunk
from torch import Tensor, nn
from training import Examples, Workshop, ship

from patchspark.core.restore.compression import declared_compression
from patchspark.core.restore.enlarger import draft, with_chroma
from patchspark.core.restore.planes import FROM_YCC, to_ycc
from patchspark.core.restore.polish import COARSE, FINE, GAIN, WIDTHS, context, settings
from patchspark.core.restore.prior import builtin_prior
from patchspark.core.restore.reduction import KINDS
from patchspark.core.restore.resampling import bicubic
from patchspark.imaging.decode import read_picture, to_float

SIDE, CROP, BATCH, STEPS = 192, 40, 12, 20_000
RATE, KNEES = 1.3e-3, (0.05, 5)
EXAMPLES = {2: 3600, 3: 1000, 4: 1200}
TURNS = (2, 2, 3, 2, 2, 2, 4, 2)  # the factor of each step
SHARES = {"bicubic": 0.58, "lanczos": 0.09, "box": 0.12, "nearest": 0.13, "sharpened": 0.08}
FIRST_SHARES = (1, 0.8, 0.6, 0.1, 0.2)  # of the draft's detail, for each kind of reduction
PAGES, GREY, LOSSLESS = 0.1, 0.05, 0.3
FLOOR = (4 / 255) ** 2  # keeps nearly blank examples from outweighing the rest
TRANSPOSED = [0, 1, 2, 3, 5, 4, 6, 8, 7]  # the planes of `context`, with the axes swapped


def example(shop: Workshop, factor: int, rng: np.random.Generator) -> Examples:
    picture = page(SIDE, rng) if rng.random() < PAGES else None
    picture = picture or sharp_square(shop.photo(rng, SIDE), SIDE, rng)
    picture = picture.convert("L") if rng.random() < GREY else picture
    kernel = rng.choice(list(SHARES), p=list(SHARES.values()))
    file = saved(shrunk(picture, factor, kernel, rng), rng, LOSSLESS)
    colour = read_picture(file).colour
    small, compression = to_ycc(to_float(colour)), declared_compression(colour, file)
    plain = with_chroma(bicubic(small, factor))
    detail = with_chroma(draft(builtin_prior(factor).model, compression, small)) - plain
    wanted = to_ycc(to_float(np.asarray(picture.convert("RGB")))) - plain
    error = min(np.square(miss @ FROM_YCC.T).mean() for miss in (wanted, wanted - detail))
    return {
        "context": np.float16(context(with_chroma(small), compression)),
        "detail": np.float16(GAIN * detail),
        "wanted": np.float16(GAIN * wanted),
        "settings": settings(compression, factor),
        "kind": np.array(KINDS.index(KERNELS[kernel])),
        "error": np.float32(GAIN**2 * (error + FLOOR)),
    }


def batch(examples: Examples, factor: int, rng: np.random.Generator) -> list[Tensor]:
    """Crops in one random pose, with what the network is told about them, and their usual error."""
    chosen = rng.integers(len(examples["kind"]), size=BATCH)
    corners = rng.integers(-8, SIDE // factor - CROP + 9, size=(BATCH, 2))
    corners = corners.clip(0, SIDE // factor - CROP)
    flips, transposes = [axis for axis in (1, 2) if rng.random() < 0.5], rng.random() < 0.5

    def crops(name: str, zoom: int) -> Tensor:
        cuts = [
            examples[name][number, top:, left:][: CROP * zoom, : CROP * zoom]
            for number, (top, left) in zip(chosen, corners * zoom, strict=True)
        ]
        images = torch.from_numpy(np.stack(cuts)).flip(flips)
        return (images.transpose(1, 2) if transposes else images).contiguous().float()

    planes = crops("context", 1)[..., TRANSPOSED if transposes else slice(None)]
    # A draw from this posterior is as often right as it claims, however sure or vague it is.
    vagueness = np.exp(rng.uniform(-2.5, 1.5, (BATCH, 1))) * list(SHARES.values())
    odds = rng.gamma(vagueness + np.eye(len(KINDS))[examples["kind"][chosen]])
    told = np.hstack([odds / odds.sum(axis=1, keepdims=True), examples["settings"][chosen]])
    images = [planes, crops("detail", factor), crops("wanted", factor)]
    return [*images, torch.tensor(told).float(), torch.tensor(examples["error"][chosen])]


class Convolution(nn.Linear):
    """Over (batch, height, width, channels). Its weights are a matrix, as Muon needs."""

    def __init__(self, inputs: int, outputs: int, side: int = 3, scale: float = 1) -> None:
        super().__init__(side * side * inputs, outputs, bias=False)
        nn.init.normal_(self.weight, std=scale / self.in_features**0.5)
        self.side = side

    def forward(self, images: Tensor) -> Tensor:
        weight = self.weight.view(self.out_features, self.side, self.side, -1).permute(0, 3, 1, 2)
        planes = nn.functional.conv2d(images.permute(0, 3, 1, 2), weight, padding=self.side // 2)
        return planes.permute(0, 2, 3, 1)


def folded(images: Tensor, side: int) -> Tensor:
    count, length = len(images), images.shape[1] // side
    return images.reshape(count, length, side, length, -1).transpose(2, 3).flatten(3)


def unfolded(images: Tensor, side: int) -> Tensor:
    count, length = len(images), images.shape[1] * side
    return images.unflatten(3, (side, -1)).transpose(2, 3).reshape(count, length, length, -1)


class Polish(nn.Module):
    """The network that `polish.polished` runs. It gives the detail folded."""

    def __init__(self) -> None:
        super().__init__()
        self.told = nn.Linear(len(KINDS) + len(settings(None, 2)), FINE)
        self.controls = nn.Linear(FINE, sum(WIDTHS))
        self.share = nn.Linear(self.told.in_features, 3)
        for values in (*self.controls.parameters(), *self.share.parameters()):
            nn.init.zeros_(values)
        self.share.weight.data[:, : len(KINDS)] = torch.tensor(FIRST_SHARES)
        sizes = {str(factor): 3 * factor**2 for factor in EXAMPLES}
        self.entry = nn.ModuleDict({key: Convolution(9 + n, FINE) for key, n in sizes.items()})
        self.exit = nn.ModuleDict({key: Convolution(FINE, n, scale=0) for key, n in sizes.items()})
        self.first = nn.ModuleList(Convolution(width, width, scale=1.4) for width in WIDTHS)
        self.second = nn.ModuleList(Convolution(width, width, scale=0.3) for width in WIDTHS)
        self.down = Convolution(4 * FINE, COARSE, 1)
        self.up = Convolution(COARSE, 4 * FINE, 1, scale=0.3)

    def forward(self, planes: Tensor, detail: Tensor, told: Tensor) -> Tensor:
        factor = detail.shape[1] // planes.shape[1]
        controls = 1 + self.controls(self.told(told).relu())[:, None, None]
        scales, detail = controls.split(WIDTHS, 3), folded(detail, factor)

        def block(number: int, values: Tensor) -> Tensor:
            hidden = self.first[number](values) * scales[number].bfloat16()
            return values + self.second[number](hidden.relu_())

        with torch.autocast("cpu", torch.bfloat16):
            fine = block(0, self.entry[str(factor)](torch.cat([planes, detail], 3)))
            coarse = self.down(folded(fine, 2))
            for number in range(1, len(WIDTHS) - 1):
                coarse = block(number, coarse)
            fine = block(len(WIDTHS) - 1, fine + unfolded(self.up(coarse), 2))
            correction = self.exit[str(factor)](fine)
        return self.share(told)[:, None, None].tile(factor**2) * detail + correction


def train(examples: dict[int, Examples], steps: int) -> Polish:
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    network, rng = Polish(), np.random.default_rng(0)
    outer = nn.ModuleList(
        [network.told, network.controls, network.share, network.exit]
    ).parameters()
    inner = nn.ModuleList([network.entry, network.first, network.second, network.down, network.up])
    optimisers = [
        torch.optim.AdamW(outer, RATE / 2, (0.9, 0.99), weight_decay=0.01, fused=True),
        torch.optim.Muon(inner.parameters(), RATE, 0.1, ns_steps=4, adjust_lr_fn="match_rms_adamw"),
    ]
    rates = partial(np.interp, xp=[-1, 50, steps], fp=[0, 1, 0])
    schedules = [torch.optim.lr_scheduler.LambdaLR(one, rates) for one in optimisers]
    recent = []
    for step in range(steps):
        factor = TURNS[step % len(TURNS)]
        planes, detail, wanted, told, error = batch(examples[factor], factor, rng)
        miss = network(planes, detail, told) - folded(wanted, factor)
        # Texture that cannot be predicted would drown the gradient, so large errors count as their
        # size at first, and only later as their square, which is what is scored.
        knee = np.exp(np.interp(step / steps, (0.5, 1), np.log(KNEES)))
        squares = miss * miss * (1 / (knee * error))[:, None, None, None]
        loss = 2 * (knee + 1) ** 0.5 * knee**0.5 * (1 + squares).sqrt().mean()
        network.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 0.5)
        for optimiser, schedule in zip(optimisers, schedules, strict=True):
            optimiser.step()
            schedule.step()
        recent.append(knee * squares.mean().item())
        if len(recent) == 1000:
            print(f"step {step + 1}: loss {np.mean(recent):.4f}", flush=True)
            ship("polish", network, np.float16)
            recent = []
    return network


def main() -> None:
    shop, examples = Workshop(__doc__), {}
    for factor, count in EXAMPLES.items():
        make = partial(example, shop, factor, np.random.default_rng(factor))
        examples[factor] = shop.examples(f"polish-x{factor}", count, make)
    ship("polish", train(examples, STEPS), np.float16)


if __name__ == "__main__":
    main()
