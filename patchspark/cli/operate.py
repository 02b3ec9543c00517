"""`collect` and `pack`: the verbs that a cluster's operator needs."""

from typing import Any

import patchspark
from patchspark.cli.parser import Parser
from patchspark.cli.verb import Reply, Verb
from patchspark.options.engine import EngineOptions
from patchspark.options.ingest import IngestOptions


def _configure_pack(parser: Parser) -> None:
    parser.add_keyword("--output", needed=True, metavar="FILE", help="the archive: NAME.tar.gz")
    parser.add_switch("--overwrite", "replace that file")
    parser.add_keyword(
        "--extra",
        dest="extras",
        action="append",
        metavar="aspect|gpu",
        help="also pack this extra's libraries",
    )
    parser.add_keyword(
        "--without",
        action="append",
        metavar="GLOB",
        help="leave out libraries that the executors have already, such as 'nvidia-*'",
    )
    parser.add_keyword(
        "--python", metavar="PATH", help="Python on the executors (default: python3.N, as here)"
    )


def _pack(engine: EngineOptions, **keywords: Any) -> Reply:
    summary = patchspark.pack(**keywords).summary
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


def _collect(inputs: list[str], **keywords: Any) -> Reply:
    summary = patchspark.collect(inputs, **keywords).summary
    return Reply(summary, "New images: {added:,}. Failed: {failed:,}.".format_map(summary))


VERBS = [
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
