"""`upscale` and `denoise`."""

from typing import TYPE_CHECKING, Any

import patchspark
from patchspark.cli.parser import Parser
from patchspark.cli.verb import Reply, Verb, counted
from patchspark.options.fields import Options
from patchspark.options.restore import DenoiseOptions, UpscaleOptions

if TYPE_CHECKING:
    from patchspark.core.restore.results import Restoration


def _configure_upscale(parser: Parser) -> None:
    parser.add_keyword("--factor", needed=True, type=int, metavar="N", help="enlarge by 2, 3 or 4")
    _configure(parser, UpscaleOptions)


def _configure_denoise(parser: Parser) -> None:
    parser.add_keyword(
        "--noise",
        type=float,
        metavar="SIGMA",
        help="the noise's standard deviation, from 0 to 255 (default: estimated for each image)",
    )
    _configure(parser, DenoiseOptions)


def _configure(parser: Parser, options: type[Options]) -> None:
    parser.add_inputs("IMAGE", "the images to restore: files or folders")
    parser.add_output()
    parser.add_corpus(needed=False)
    parser.add_keyword("--save-prior", metavar="FILE", help="keep the prior learnt from --corpus")
    parser.add_keyword("--prior", metavar="FILE", help="use a saved prior instead of a corpus")
    parser.add_keyword(
        "--truth", metavar="PATH", help="score against this original, or a folder of the same names"
    )
    parser.add_options(options, "learning")
    parser.add_subset()


def _upscale(inputs: list[str], **keywords: Any) -> Reply:
    return _reply(patchspark.upscale(inputs, **keywords), "Upscaled", "bicubic", keywords["output"])


def _denoise(inputs: list[str], **keywords: Any) -> Reply:
    return _reply(patchspark.denoise(inputs, **keywords), "Denoised", "noisy", keywords["output"])


def _reply(result: "Restoration", action: str, baseline: str, output: str) -> Reply:
    summary = result.summary
    lines = [f"{action} {counted(len(result.images), 'image')} into {output}; see report.html."]
    if levels := sorted(image.noise for image in result.images if image.noise is not None):
        extremes = dict.fromkeys(f"{level:.1f}" for level in (levels[0], levels[-1]))
        lines.append(f"Noise level: {' to '.join(extremes)}.")
    if "psnr" in summary:
        lines.append(
            f"PSNR {summary['psnr']:.2f} dB, SSIM {summary['ssim']:.3f}"
            f" ({baseline}: {summary['baseline_psnr']:.2f} dB, {summary['baseline_ssim']:.3f})."
        )
    return Reply(summary, "\n".join(lines))


VERBS = [
    Verb(
        "upscale",
        "Enlarge images with detail learnt from a corpus.",
        "patchspark upscale small.png --factor 3 --corpus corpus --save-prior x3.npz --output big",
        _configure_upscale,
        _upscale,
    ),
    Verb(
        "denoise",
        "Remove noise from images with statistics learnt from a corpus.",
        "patchspark denoise noisy.png --corpus corpus --save-prior clean.npz --output denoised",
        _configure_denoise,
        _denoise,
    ),
]
