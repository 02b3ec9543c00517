"""`pack`, `collect` and `aspect refresh`: the verbs that a cluster's operator needs."""

import patchspark
from patchspark.cli.parser import Arguments, Parser
from patchspark.cli.verb import Reply, Verb
from patchspark.options.aspect import AspectNetwork, AspectTraining
from patchspark.options.engine import EngineOptions
from patchspark.options.ingest import IngestOptions
from patchspark.options.refresh import RefreshOptions
from patchspark.options.subset import Subset


def _configure_pack(parser: Parser) -> None:
    parser.add_argument("--output", metavar="FILE", help="the archive: NAME.tar.gz")
    parser.needed.append("output")
    parser.add_switch("--overwrite", "replace that file")
    parser.add_argument(
        "--extra", action="append", metavar="aspect|gpu", help="also pack this extra's libraries"
    )
    parser.add_argument(
        "--python", metavar="PATH", help="Python on the executors (default: python3.N, as here)"
    )


def _pack(arguments: Arguments) -> Reply:
    summary = patchspark.pack(
        arguments.output,
        overwrite=bool(arguments.overwrite),
        extras=arguments.extra or (),
        python=arguments.python,
    ).summary
    text = (
        f"Packed {len(summary['libraries'])} libraries, {summary['bytes'] / 1e6:,.0f} MB."
        f" The executors need {summary['python']}. Give spark-submit:\n"
        f"  --archives '{summary['archive']}#environment'"
        " --conf spark.pyspark.python=./environment/bin/python"
    )
    return Reply(summary, text)


def _configure_collect(parser: Parser) -> None:
    parser.add_inputs("SOURCE", "as for ingest; a folder may be empty")
    parser.add_corpus()
    parser.add_output()
    parser.add_options(IngestOptions, "ingest")


def _collect(arguments: Arguments) -> Reply:
    summary = patchspark.collect(
        arguments.inputs,
        corpus=arguments.corpus,
        output=arguments.output,
        overwrite=bool(arguments.overwrite),
        options=arguments.build(IngestOptions),
        engine=arguments.build(EngineOptions),
    ).summary
    return Reply(summary, "New images: {added:,}. Failed: {failed:,}.".format_map(summary))


def _configure_refresh(parser: Parser) -> None:
    parser.add_corpus()
    parser.add_output("MODEL")
    parser.add_options(RefreshOptions, "when to retrain")
    parser.add_options(AspectNetwork, "network")
    parser.add_options(AspectTraining, "training")
    parser.add_options(Subset, "corpus subset")


def _refresh(arguments: Arguments) -> Reply:
    result = patchspark.refresh_aspect(
        corpus=arguments.corpus,
        output=arguments.output,
        overwrite=bool(arguments.overwrite),
        when=arguments.build(RefreshOptions),
        network=arguments.build(AspectNetwork),
        options=arguments.build(AspectTraining),
        subset=arguments.build(Subset),
        engine=arguments.build(EngineOptions),
    )
    return Reply(result.summary, result.explanation)


VERBS = [
    Verb(
        "aspect refresh",
        "Retrain such a model once enough is new, and keep the better of the two.",
        "patchspark aspect refresh --corpus corpus --output model --overwrite",
        _configure_refresh,
        _refresh,
    ),
    Verb(
        "collect",
        "Ingest on a schedule: finding nothing is no failure, and the summary goes to a file.",
        "patchspark collect inbox --corpus corpus --output last-night --overwrite",
        _configure_collect,
        _collect,
    ),
    Verb(
        "pack",
        "Pack this Python environment for executors that lack it.",
        "patchspark pack --output environment.tar.gz",
        _configure_pack,
        _pack,
    ),
]
