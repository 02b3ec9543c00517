"""Measure `upscale` and `denoise` on the standard test sets.

    python benchmarks/restoration.py upscale --factor 3 --work DIR
    python benchmarks/restoration.py denoise --work DIR
    python benchmarks/restoration.py curve --work DIR --plot docs/images/restoration-curve.png
    python benchmarks/restoration.py example --work DIR --plot docs/images/restoration.png

PATCHSPARK_DATA names the folder that holds bsds500, set5 and set14. The corpus is the 400 BSDS500
train and test photos; no test image is among them. The corpus and the priors are kept in the work
folder, and a prior that is already there is not learnt or timed again.
"""

import argparse
import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from skimage.data import astronaut

import patchspark
from patchspark.core.restore.results import Restoration
from patchspark.imaging.decode import decode, to_float
from patchspark.imaging.encode import encode, to_uint8
from patchspark.reports.plots import figure_png, new_figure

NOISE = 25
CORPUS_SIZES = (1, 4, 16, 64, 400)
CURVE_PHOTOS = 8
PUBLISHED_SET5_X3 = {"SRCNN": 32.75, "A+": 32.59}

Verb = Callable[..., Restoration]


class Bench:
    def __init__(self, data: Path, work: Path, engine: patchspark.EngineOptions) -> None:
        self.data, self.work, self.engine = data, work, engine
        self.corpus = work / "corpus"
        if not self.corpus.exists():
            folders = [data / "bsds500" / split for split in ("train", "test")]
            patchspark.ingest(folders, corpus=self.corpus, engine="threads")

    def prior(self, verb: Verb, name: str, images: int = CORPUS_SIZES[-1]) -> Path:
        file = self.work / f"{name}-{images}.npz"
        if not file.exists():
            result = verb(
                np.zeros((8, 8), np.uint8),
                corpus=self.corpus,
                subset=patchspark.Subset(images=images),
                save_prior=file,
                engine=self.engine,
            )
            megabytes = file.stat().st_size / 1e6
            print(f"{file.name}: learnt in {result.seconds['prior']:.0f} s, {megabytes:.0f} MB")
        return file

    def upscale(self, factor: int, test_set: str, images: int = CORPUS_SIZES[-1]) -> float:
        verb = partial(patchspark.upscale, factor=factor)
        folder = self.data / test_set / f"x{factor}"
        prior = self.prior(verb, f"x{factor}", images)
        result = verb(folder / "low", truth=folder / "high", prior=prior, engine=self.engine)
        return report(f"{test_set} x{factor}, {images} photos", result)

    def denoise(self, truths: list[Path], images: int = CORPUS_SIZES[-1]) -> float:
        """Unclipped noise of a known level, through arrays."""
        prior = self.prior(patchspark.denoise, "denoise", images)
        noisy = [with_noise(truth) for truth in truths]
        result = patchspark.denoise(
            noisy, noise=NOISE, truth=truths, prior=prior, engine=self.engine
        )
        return report(f"unclipped, {images} photos", result)

    def denoise_files(self, truths: list[Path]) -> None:
        """The same noise clipped and rounded into PNG files, with its level estimated."""
        folder = self.work / "noisy"
        folder.mkdir(exist_ok=True)
        for truth in truths:
            (folder / f"{truth.stem}.png").write_bytes(encode(with_noise(truth)))
        prior = self.prior(patchspark.denoise, "denoise")
        result = patchspark.denoise(folder, truth=truths, prior=prior, engine=self.engine)
        report("8-bit files, estimated level", result)
        levels = [image.noise or 0 for image in result.images]
        print(f"estimated levels: {min(levels):.1f} to {max(levels):.1f}")

    def validation_photos(self, *, in_cbsd68: bool) -> list[Path]:
        names = set((self.data / "bsds500" / "cbsd68.txt").read_text().split())
        photos = sorted((self.data / "bsds500" / "val").glob("*.jpg"))
        return [photo for photo in photos if (photo.name in names) == in_cbsd68]


def with_noise(photo: Path) -> np.ndarray:
    clean = to_float(decode(photo.read_bytes()))
    noise = np.random.default_rng(int(photo.stem)).normal(0, NOISE / 255, clean.shape)
    return (clean + noise).astype(np.float32)


def report(name: str, result: Restoration) -> float:
    summary = result.summary
    megapixels = sum(image.height * image.width for image in result.images) / 1e6
    print(
        f"{name}: {summary['psnr']:.3f} dB, SSIM {summary['ssim']:.4f}"
        f" (baseline {summary['baseline_psnr']:.2f} dB),"
        f" {result.seconds['restore'] / megapixels:.2f} s per output megapixel with scoring",
        flush=True,
    )
    return float(summary["psnr"])


def plot_curve(bench: Bench, file: Path) -> None:
    photos = bench.validation_photos(in_cbsd68=False)[:CURVE_PHOTOS]
    curves = {
        "upscale by 3: Set5": [bench.upscale(3, "set5", size) for size in CORPUS_SIZES],
        f"denoise, sigma {NOISE}: {CURVE_PHOTOS} BSDS photos": [
            bench.denoise(photos, size) for size in CORPUS_SIZES
        ],
    }
    with new_figure(9, 3.4) as figure:
        panels = figure.subplots(1, 2)
        for axes, (title, scores) in zip(panels, curves.items(), strict=True):
            axes.semilogx(CORPUS_SIZES, scores, marker="o")
            axes.set(title=title, xlabel="photos in the corpus", ylabel="PSNR (dB)")
            axes.set_xticks(CORPUS_SIZES, [str(size) for size in CORPUS_SIZES])
            axes.minorticks_off()
        for name, score in PUBLISHED_SET5_X3.items():
            panels[0].axhline(score, color="grey", linestyle="--", linewidth=1)
            panels[0].text(CORPUS_SIZES[-1], score, f"{name}, published", ha="right", va="bottom")
        file.write_bytes(figure_png(figure))


def plot_example(bench: Bench, file: Path) -> None:
    """Both restorers on NASA's public-domain portrait that scikit-image ships."""
    truth = astronaut()[:510, :510]
    small = Image.fromarray(truth).resize((170, 170), Image.Resampling.BICUBIC)
    noisy = to_uint8((truth + np.random.default_rng(0).normal(0, NOISE, truth.shape)) / 255)
    upscale = partial(patchspark.upscale, factor=3)
    enlarged = upscale(np.asarray(small), prior=bench.prior(upscale, "x3"))
    denoised = patchspark.denoise(noisy, prior=bench.prior(patchspark.denoise, "denoise"))
    panels = {
        "bicubic, by 3": np.asarray(small.resize((510, 510), Image.Resampling.BICUBIC)),
        "upscale": enlarged.images[0].pixels,
        "original": truth,
        "denoise": denoised.images[0].pixels,
        f"noisy, sigma {NOISE}": noisy,
    }
    with new_figure(9, 2.2) as figure:
        for axes, (title, pixels) in zip(figure.subplots(1, 5), panels.items(), strict=True):
            axes.imshow(pixels[330:440, 113:223], interpolation="nearest")
            axes.set_title(title)
            axes.set_axis_off()
        file.write_bytes(figure_png(figure))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("task", choices=["upscale", "denoise", "curve", "example"])
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--factor", type=int, default=3)
    parser.add_argument("--plot", type=Path, default=Path("restoration.png"))
    parser.add_argument("--engine", default="threads")
    parser.add_argument("--workers", type=int)
    arguments = parser.parse_args()
    if "PATCHSPARK_DATA" not in os.environ:
        sys.exit("skipped: PATCHSPARK_DATA does not name the folder of public test photos")
    engine = patchspark.EngineOptions(engine=arguments.engine, workers=arguments.workers)
    bench = Bench(Path(os.environ["PATCHSPARK_DATA"]), arguments.work, engine)
    if arguments.task == "upscale":
        for test_set in ("set5", "set14"):
            bench.upscale(arguments.factor, test_set)
    elif arguments.task == "denoise":
        cbsd68 = bench.validation_photos(in_cbsd68=True)
        bench.denoise(cbsd68)
        bench.denoise_files(cbsd68)
    elif arguments.task == "curve":
        plot_curve(bench, arguments.plot)
    else:
        plot_example(bench, arguments.plot)


if __name__ == "__main__":
    main()
