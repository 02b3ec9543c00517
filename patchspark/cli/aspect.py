"""`aspect train`, `aspect evaluate` and `aspect restore`."""

from typing import Any

import patchspark
from patchspark.cli.parser import Arguments, Parser
from patchspark.cli.verb import Reply, Verb
from patchspark.options.aspect import AspectEvaluation, AspectNetwork, AspectPrior, AspectTraining
from patchspark.options.engine import EngineOptions
from patchspark.options.fields import Options
from patchspark.options.subset import Subset


def _configure_train(parser: Parser) -> None:
    parser.add_corpus()
    parser.add_output("MODEL")
    parser.add_options(AspectNetwork, "network")
    parser.add_options(AspectTraining, "training")
    parser.add_options(Subset, "corpus subset")


def _configure_evaluate(parser: Parser) -> None:
    parser.add_corpus()
    parser.add_output()
    _add_model(parser)
    parser.add_options(AspectEvaluation, "evaluation")
    parser.add_options(Subset, "corpus subset")


def _configure_restore(parser: Parser) -> None:
    parser.add_inputs("IMAGE", "the photos to restore: files or folders")
    parser.add_output()
    _add_model(parser)
    parser.add_options(AspectPrior, "prediction")


def _add_model(parser: Parser) -> None:
    parser.add_argument(
        "--model", metavar="MODEL", help="a folder from `aspect train` (default: the built-in one)"
    )


def _settings(arguments: Arguments, options: type[Options]) -> dict[str, Any]:
    return {
        "output": arguments.output,
        "overwrite": bool(arguments.overwrite),
        "options": arguments.build(options),
        "engine": arguments.build(EngineOptions),
    }


def _train(arguments: Arguments) -> Reply:
    settings = _settings(arguments, AspectTraining)
    network, subset = arguments.build(AspectNetwork), arguments.build(Subset)
    result = patchspark.train_aspect(
        corpus=arguments.corpus, network=network, subset=subset, **settings
    )
    text = (
        f"Trained {result.preset} on {result.images:,} images, with {result.held_out:,} held out."
        f" The model and its report.html are in {arguments.output}."
    )
    return Reply(result.summary, text)


def _evaluate(arguments: Arguments) -> Reply:
    settings = _settings(arguments, AspectEvaluation)
    settings["subset"] = arguments.build(Subset)
    result = patchspark.evaluate_aspect(corpus=arguments.corpus, model=arguments.model, **settings)
    summary = result.summary
    text = (
        "Images scored: {images:,}. Left out because the model trained on them: {left_out:,}.\n"
        "L1 error {l1:.3f} (re-encoded {reencoded_l1:.3f}; always 4:3 {constant_l1:.3f};"
        " told the orientation {orientation_l1:.3f}).\n"
        "Balanced log error {balanced_log_error:.3f}"
        " (re-encoded {reencoded_balanced_log_error:.3f}; a constant {constant_log_error:.3f})."
    ).format_map(summary)
    return Reply(summary, f"{text}\nSee report.html in {arguments.output}.")


def _restore(arguments: Arguments) -> Reply:
    settings = _settings(arguments, AspectPrior)
    result = patchspark.restore_aspect(arguments.inputs, model=arguments.model, **settings)
    lines = []
    for image in result.images:
        action = f"restored to {image.width}x{image.height}"
        lines.append(
            f"{image.image}: is {image.present_ratio:.2f}, looks like {image.ratio:.2f}"
            f" ({image.low:.2f} to {image.high:.2f}); "
            + (action if image.changed else f"unchanged, as {image.reason}")
        )
    summary = result.summary
    lines.append(
        f"{summary['restored']:,} restored and {summary['unchanged']:,} copied unchanged,"
        f" into {arguments.output}."
    )
    return Reply(summary, "\n".join(lines))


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
]
