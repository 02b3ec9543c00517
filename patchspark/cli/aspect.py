"""The `aspect` verbs."""

from typing import Any

import patchspark
from patchspark.cli.parser import Parser
from patchspark.cli.verb import Reply, Verb
from patchspark.options.aspect import (
    AspectEvaluation,
    AspectNetwork,
    AspectPrior,
    AspectTraining,
    RefreshOptions,
)


def _configure_train(parser: Parser) -> None:
    parser.add_corpus()
    parser.add_output("MODEL")
    parser.add_options(AspectNetwork, "network", "network")
    parser.add_options(AspectTraining, "training")
    parser.add_subset()


def _configure_refresh(parser: Parser) -> None:
    parser.add_options(RefreshOptions, "when to retrain", "when")
    _configure_train(parser)


def _configure_evaluate(parser: Parser) -> None:
    parser.add_corpus()
    parser.add_output()
    _add_model(parser)
    parser.add_options(AspectEvaluation, "evaluation")
    parser.add_subset()


def _configure_restore(parser: Parser) -> None:
    parser.add_inputs("IMAGE", "the photos to restore: files or folders")
    parser.add_output()
    _add_model(parser)
    parser.add_keyword(
        "--together",
        action="store_true",
        help="photos of one size are frames of one source: make one decision for them all",
    )
    parser.add_options(AspectPrior, "prediction")


def _add_model(parser: Parser) -> None:
    parser.add_keyword(
        "--model", metavar="MODEL", help="a folder from `aspect train` (default: the built-in one)"
    )


def _train(**keywords: Any) -> Reply:
    result = patchspark.train_aspect(**keywords)
    text = (
        f"Trained {result.preset} on {result.images:,} images, with {result.held_out:,} held out."
        f" The model and its report.html are in {keywords['output']}."
    )
    return Reply(result.summary, text)


def _evaluate(**keywords: Any) -> Reply:
    summary = patchspark.evaluate_aspect(**keywords).summary
    lines = [
        "Images scored: {images:,}. Left out because the model trained on them: {left_out:,}.",
        "L1 error {l1:.3f} (always 4:3 {constant_l1:.3f}; told the orientation"
        " {orientation_l1:.3f}). The 90% intervals held {coverage:.0%} of the time.",
        "Balanced log error {balanced_log_error:.3f} (a constant {constant_log_error:.3f}).",
    ]
    if "reencoded_l1" in summary:
        lines.append("Re-encoded first: {reencoded_l1:.3f} and {reencoded_balanced_log_error:.3f}.")
    text = "\n".join(lines).format_map(summary)
    return Reply(summary, f"{text}\nSee report.html in {keywords['output']}.")


def _restore(inputs: list[str], **keywords: Any) -> Reply:
    result = patchspark.restore_aspect(inputs, **keywords)
    from patchspark.reports.aspect_restore import verdict  # Late, so that --help stays quick.

    summary = result.summary
    lines = [f"{image.image}: {verdict(image)}" for image in result.images]
    skipped = f" Skipped: {summary['failed']:,}." if summary["failed"] else ""
    lines.append(
        f"{summary['restored']:,} restored and {summary['unchanged']:,} copied unchanged."
        f"{skipped} See report.html in {keywords['output']}."
    )
    return Reply(summary, "\n".join(lines))


def _refresh(**keywords: Any) -> Reply:
    result = patchspark.refresh_aspect(**keywords)
    return Reply(result.summary, result.explanation)


VERBS = [
    Verb(
        "aspect train",
        "Train a model that recovers the shape of squashed photos.",
        "patchspark aspect train --corpus corpus --output model --ranks 2",
        _configure_train,
        _train,
    ),
    Verb(
        "aspect evaluate",
        "Score such a model beside the baselines, on images that it did not train on.",
        "patchspark aspect evaluate --corpus corpus --model model --output scores",
        _configure_evaluate,
        _evaluate,
    ),
    Verb(
        "aspect restore",
        "Give squashed photos their shape back.",
        "patchspark aspect restore squashed/ --output restored",
        _configure_restore,
        _restore,
    ),
    Verb(
        "aspect refresh",
        "Retrain such a model once enough is new, and keep the better of the two.",
        "patchspark aspect refresh --corpus corpus --output model --overwrite",
        _configure_refresh,
        _refresh,
    ),
]
