"""The verbs that build and look after a corpus."""

import patchspark
from patchspark.cli.parser import Arguments, Parser
from patchspark.cli.verb import Reply, Verb
from patchspark.options.engine import EngineOptions
from patchspark.options.ingest import IngestOptions


def _configure_ingest(parser: Parser) -> None:
    parser.add_inputs("SOURCE", "a folder or an image")
    parser.add_corpus()
    parser.add_options(IngestOptions, "ingest")


def _ingest(arguments: Arguments) -> Reply:
    result = patchspark.ingest(
        arguments.inputs,
        corpus=arguments.corpus,
        options=arguments.build(IngestOptions),
        engine=arguments.build(EngineOptions),
    )
    return Reply(result.summary, f"Added {result.summary['added']:,} images.")


VERBS = [
    Verb(
        "ingest",
        "Add images to a corpus.",
        "patchspark ingest ~/Pictures --corpus corpus",
        _configure_ingest,
        _ingest,
    )
]
