"""`study` and `predict`."""

from dataclasses import asdict
from typing import Any

import patchspark
from patchspark.cli.parser import Parser
from patchspark.cli.search import add_search_options
from patchspark.cli.verb import Reply, Verb, estimating
from patchspark.options.study import Question, StudyOptions

_FIT = (
    "{patch_size:>2}x{patch_size:<2}  a = {a:.3f}, b = {b:.3f}: SSIM {reached:.3f};"
    " predicting the largest tier errs by {held_out_error:+.3f}"
)


def _configure_study(parser: Parser) -> None:
    parser.add_inputs("QUERY", "an image to rebuild, or a folder of them")
    parser.add_options(StudyOptions, "study", "plan")
    add_search_options(parser, skip=("patch_size", "k", "per_source"))
    parser.add_estimate()


def _study(inputs: list[str], **keywords: Any) -> Reply:
    result = patchspark.study(inputs, **keywords)
    summary = result.summary
    lines = [
        "SSIM = 1 - 1/(a ln n + b) for n patches, measured on up to {images:,} images"
        " (the low band alone: {low_band_ssim:.3f})".format(**summary)
    ]
    for fit in result.model.fits:
        largest = (fit.patch_size, summary["images"])
        scores = [m.ssim for m in result.measurements if (m.patch_size, m.images) == largest]
        lines.append(_FIT.format(**asdict(fit), reached=sum(scores) / len(scores)))
    return Reply(summary, "\n".join([*lines, summary["report"]]))


def _configure_predict(parser: Parser) -> None:
    parser.add_options(Question, "give two, and get the third", "question")
    parser.add_keyword(
        "--model", metavar="FILE", help="a study's model.json (default: the paper's constants)"
    )


def _predict(question: Question, model: str | None = None, **unused: Any) -> Reply:
    found = patchspark.predict(**asdict(question), model=model)
    whole = found.whole_patch_size
    size = f"{whole}x{whole}"
    if found.patch_size != whole:
        size = f"{found.patch_size:.2f}, so at most {size}"
    lines = [
        f"patch size  {size}",
        f"patches     {_count(found.patches)}, in {_count(found.images)} images"
        f" of {_count(found.patches_per_image)} patches",
        f"quality     {found.quality:.4f} (SSIM)",
    ]
    return Reply(found.summary, "\n".join(lines))


def _count(value: float) -> str:
    return f"{value:,.0f}" if 100 <= value < 1e9 else f"{value:.3g}"


VERBS = [
    Verb(
        "study",
        "Measure how much data each patch size needs, and fit the quality law.",
        "patchspark study holdout/ --corpus corpus --output study --repeats 3",
        _configure_study,
        estimating(_study, "estimate_study"),
    ),
    Verb(
        "predict",
        "Get one of patch size, patch count and quality from the other two.",
        "patchspark predict --patch-size 8 --quality 0.9 --model study/model.json",
        _configure_predict,
        _predict,
    ),
]
