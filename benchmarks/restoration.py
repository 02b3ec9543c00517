"""Measure `upscale` and `denoise` on the standard test sets.

    python benchmarks/restoration.py upscale --factor 3    Set5 and Set14
    python benchmarks/restoration.py jpeg                  factor 2, from JPEGs of three sets
    python benchmarks/restoration.py kernels --factor 2    photos and pages, shrunk in six ways
    python benchmarks/restoration.py white                 CBSD68 with white noise
    python benchmarks/restoration.py camera --pairs DIR    PolyU's CroppedImages
    python benchmarks/restoration.py clean                 what `denoise` does to clean photos
    python benchmarks/restoration.py bm3d                  the time of the `bm3d` package
    python benchmarks/restoration.py example               docs/images/restoration.png

PATCHSPARK_DATA names the folder that holds bsds500, voc100, set5 and set14. The built-in priors are
used, unless `--learn DIR` asks for ones learnt from the 400 BSDS500 train and test photos, among
which is no test image. A prior that is already in that folder is not learnt or timed again. Times
are those of the CPU, for one worker.
"""

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from importlib.resources import files
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from cameras import shoot
from PIL import Image
from shrinking import KERNELS, page, shrunk

import patchspark
from patchspark.imaging.decode import decode, to_float
from patchspark.imaging.encode import encode, to_uint8
from patchspark.imaging.quality import psnr
from patchspark.reports.plots import figure_png, new_figure

NOISE = 25
GAIN_PHOTOS, GAIN_PAGES = 25, 8
PICTURE = Path(__file__).parents[1] / "docs" / "images" / "restoration.png"


class Bench:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self.data, self.arguments = Path(os.environ["PATCHSPARK_DATA"]), arguments
        self.photos = sorted((self.data / "bsds500" / "val").glob("*.jpg"))
        self.some = [Image.open(photo) for photo in self.photos[:: len(self.photos) // GAIN_PHOTOS]]
        names = set((self.data / "bsds500" / "cbsd68.txt").read_text().split())
        self.cbsd68 = [photo for photo in self.photos if photo.name in names]

    def verb(self, factor: int | None) -> Callable[..., patchspark.Restoration]:
        """With its prior, and its kernels compiled."""
        verb: Any = partial(patchspark.upscale, factor=factor) if factor else patchspark.denoise
        verb, blank = partial(verb, workers=1), np.zeros((8, 8), np.uint8)
        verb(blank, **({} if factor else {"noise": NOISE}))
        if not (work := self.arguments.learn):
            return verb
        corpus, file = work / "corpus", work / (f"x{factor}.npz" if factor else "denoise.npz")
        if not corpus.exists():
            splits = [self.data / "bsds500" / split for split in ("train", "test")]
            patchspark.ingest(splits, corpus=corpus)
        if not file.exists():
            started = time.process_time()
            count = verb(blank, corpus=corpus, save_prior=file).prior.origin["images"]
            each, megabytes = (time.process_time() - started) / count, file.stat().st_size / 1e6
            print(f"{file.name}: {each:.3f} s a photo, {megabytes:.0f} MB", flush=True)
        return partial(verb, prior=patchspark.Prior.load(file))

    def upscale(self) -> None:
        factor = self.arguments.factor
        verb = self.verb(factor)
        for name in ("set5", "set14"):
            folder = self.data / name / f"x{factor}"
            measure(f"{name} x{factor}", verb, folder / "low", truth=folder / "high")

    def jpeg(self) -> None:
        """In RGB, against Pillow's bicubic. The files are 4:2:0, as most are."""
        verb = self.verb(2)
        sets = {
            "BSDS500": "bsds500/val/*.jpg",
            "VOC": "voc100/**/*.jpg",
            "Set14": "set14/x2/high/*",
        }
        for (name, pattern), quality in product(sets.items(), (20, 50, 75, 90)):
            truths = [Image.open(file).convert("RGB") for file in sorted(self.data.glob(pattern))]
            found = gains(verb, truths, 2, "bicubic", format="JPEG", quality=quality)
            print(f"{name}, quality {quality}: {found}", flush=True)

    def kernels(self) -> None:
        factor, rng = self.arguments.factor, np.random.default_rng(1000)
        verb, pages = self.verb(factor), [page(240, rng) for _ in range(GAIN_PAGES)]
        for kernel, saving in product(KERNELS, ({}, {"format": "JPEG", "quality": 75})):
            found = [gains(verb, truths, factor, kernel, **saving) for truths in (self.some, pages)]
            name = f"x{factor}, {kernel}, {saving.get('format', 'PNG')}"
            print(f"{name}: photos {found[0]}; pages {found[1]}", flush=True)

    def white(self) -> None:
        verb, noisy = self.verb(None), [with_noise(photo) for photo in self.cbsd68]
        measure("unclipped, level given", verb, noisy, noise=NOISE, truth=self.cbsd68)
        rounded = [to_uint8(pixels) for pixels in noisy]
        result = measure("8-bit, level estimated", verb, rounded, truth=self.cbsd68)
        levels = [image.noise or 0 for image in result.images]
        print(f"estimated levels: {min(levels):.1f} to {max(levels):.1f}")

    def camera(self) -> None:
        noisy, means = (sorted(self.arguments.pairs.glob(f"*_{n}.JPG")) for n in ("real", "mean"))
        truths = [decode(file.read_bytes()) for file in means]
        result = measure("PolyU", self.verb(None), noisy, truth=truths)
        print(f"{result.summary['unchanged']} of {len(noisy)} were taken for clean")

    def clean(self) -> None:
        result = self.verb(None)(self.photos)
        scores = [
            psnr(to_float(decode(photo.read_bytes())), to_float(image.pixels))
            for photo, image in zip(self.photos, result.images, strict=True)
        ]
        print(
            f"{result.summary['unchanged']} of {len(scores)} unchanged; least {min(scores):.1f} dB"
        )

    def bm3d(self) -> None:
        import bm3d

        profile, noisy = bm3d.BM3DProfile(), with_noise(self.cbsd68[0])
        profile.num_threads, started = 1, time.process_time()
        bm3d.bm3d_rgb(noisy, NOISE / 255, profile)
        print(f"{(time.process_time() - started) / (noisy.size / 3e6):.1f} s per megapixel")

    def example(self) -> None:
        """On NASA's public-domain portrait, from the demo photos."""
        truth = decode((files("patchspark") / "demo_photos" / "astronaut.jpg").read_bytes())
        small = decode(encode(resized(truth, 1 / 2), "JPEG", quality=50))
        noisy = shoot(to_float(truth), 10, np.random.default_rng(3)).saved
        panels = {
            "JPEG, bicubic by 2": resized(small, 2),
            "upscale": self.verb(2)(small).images[0].pixels,
            "original": truth,
            "denoise": self.verb(None)(noisy).images[0].pixels,
            "simulated camera": noisy,
        }
        with new_figure(9, 2.2) as figure:
            for axes, (title, pixels) in zip(figure.subplots(1, 5), panels.items(), strict=True):
                axes.imshow(pixels[330:440, 113:223], interpolation="nearest")
                axes.set_title(title)
                axes.set_axis_off()
            PICTURE.write_bytes(figure_png(figure))


def gains(
    verb: Callable[..., Any], truths: list[Image.Image], factor: int, kernel: str, **saving: Any
) -> str:
    """Over bicubic, in RGB, from files."""
    rng, found = np.random.default_rng(0), []
    for whole in truths:
        truth = whole.crop((0, 0, *(side // factor * factor for side in whole.size)))
        content = encode(shrunk(truth, factor, kernel, rng), **saving)
        with tempfile.NamedTemporaryFile() as file:
            Path(file.name).write_bytes(content)
            pair = verb(file.name).images[0].pixels, resized(decode(content), factor)
        ours, bicubic = (psnr(to_float(np.asarray(truth)), to_float(pixels)) for pixels in pair)
        found.append(ours - bicubic)
    return f"{np.mean(found):+.2f} dB, least {min(found):+.2f}, {np.less(found, 0).sum()} lose"


def resized(pixels: np.ndarray, scale: float) -> np.ndarray:
    size = [round(side * scale) for side in pixels.shape[1::-1]]
    return np.asarray(Image.fromarray(pixels).resize(size, Image.Resampling.BICUBIC))


def with_noise(photo: Path) -> np.ndarray:
    clean = to_float(decode(photo.read_bytes()))
    noise = np.random.default_rng(int(photo.stem)).normal(0, NOISE / 255, clean.shape)
    return (clean + noise).astype(np.float32)


def measure(name: str, verb: Callable[..., Any], images: Any, **keywords: Any) -> Any:
    started = time.process_time()
    result = verb(images, **keywords)
    seconds, summary = time.process_time() - started, result.summary
    restored = [image for image in result.images if image.noise_kind != "none"]
    megapixels = sum(image.height * image.width for image in restored) / 1e6
    print(
        f"{name}: {summary['psnr']:.3f} dB, SSIM {summary['ssim']:.4f}"
        f" (baseline {summary['baseline_psnr']:.2f} dB),"
        f" {seconds / megapixels:.2f} s per restored megapixel with scoring",
        flush=True,
    )
    return result


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    tasks = ["upscale", "jpeg", "kernels", "white", "camera", "clean", "bm3d", "example"]
    parser.add_argument("tasks", choices=tasks, nargs="+")
    parser.add_argument("--factor", type=int, default=3)
    parser.add_argument("--learn", type=Path)
    parser.add_argument("--pairs", type=Path)
    arguments = parser.parse_args()
    if "PATCHSPARK_DATA" not in os.environ:
        sys.exit("skipped: PATCHSPARK_DATA does not name the folder of public test photos")
    bench = Bench(arguments)
    for task in arguments.tasks:
        getattr(bench, task)()


if __name__ == "__main__":
    main()
