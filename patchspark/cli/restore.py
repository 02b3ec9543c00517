"""`upscale` and `denoise`."""

from typing import TYPE_CHECKING, Any

import patchspark
from patchspark.cli.parser import Parser
from patchspark.cli.verb import Reply, Verb, counted, estimating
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
        help="remove white noise of this deviation, from 0 to 255 (default: measure each image's)",
    )
    _configure(parser, DenoiseOptions)


def _configure(parser: Parser, options: type[Options]) -> None:
    parser.add_inputs("IMAGE", "the images to restore: files or folders")
    parser.add_output()
    parser.add_corpus(needed=False)
    parser.add_keyword("--save-prior", metavar="FILE", help="keep the prior learnt from --corpus")
    parser.add_keyword(
        "--prior", metavar="FILE", help="use a saved prior (default: the built-in one)"
    )
    parser.add_keyword(
        "--truth", metavar="PATH", help="score against this original, or a folder of the same names"
    )
    parser.add_options(options, "learning")
    parser.add_subset()
    parser.add_estimate()


def _upscale(inputs: list[str], **keywords: Any) -> Reply:
    return _reply(patchspark.upscale(inputs, **keywords), "Upscaled", "bicubic", keywords["output"])


def _denoise(inputs: list[str], **keywords: Any) -> Reply:
    return _reply(patchspark.denoise(inputs, **keywords), "Denoised", "noisy", keywords["output"])


def _reply(result: "Restoration", action: str, baseline: str, output: str) -> Reply:
    summary = result.summary
    clean = summary.get("unchanged", 0)
    lines = [
        f"{action} {counted(len(result.images) - clean, 'image')} into {output}; see report.html."
    ]
    if clean:
        lines.append(
            f"Found no noise in {counted(clean, 'image')}, saved there unchanged."
            " If you see some, try --noise 10."
        )
    if summary["failed"]:
        lines.append(f"Skipped {counted(summary['failed'], 'file')} that could not be restored.")
    if levels := sorted(image.noise for image in result.images if image.noise):
        extremes = dict.fromkeys(f"{level:.1f}" for level in (levels[0], levels[-1]))
        lines.append(f"Noise level: {' to '.join(extremes)}.")
    if trial := summary.get("against_builtin"):
        lines.append(f"The learnt prior scores {trial['gain']:+.2f} dB against the built-in one.")
    if "psnr" in summary:
        lines.append(
            f"PSNR {summary['psnr']:.2f} dB, SSIM {summary['ssim']:.3f}"
            f" ({baseline}: {summary['baseline_psnr']:.2f} dB, {summary['baseline_ssim']:.3f})."
        )
    return Reply(summary, "\n".join(lines))


VERBS = [
    Verb(
        "upscale",
        "Enlarge images with learnt detail, and without a JPEG's blocks.",
        "patchspark upscale small.jpg --factor 2 --output big",
        _configure_upscale,
        estimating(_upscale, "estimate_upscale"),
    ),
    Verb(
        "denoise",
        "Remove a camera's noise from photos.",
        "patchspark denoise photo.jpg --output denoised",
        _configure_denoise,
        estimating(_denoise, "estimate_denoise"),
    ),
]
