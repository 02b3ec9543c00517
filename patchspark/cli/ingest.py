"""`ingest`."""

import logging
from collections.abc import Mapping
from typing import Any

import patchspark
from patchspark.cli.parser import Parser
from patchspark.cli.verb import Reply, Verb, counted
from patchspark.options.ingest import IngestOptions

logger = logging.getLogger(__name__)

_PASSED_OVER = {
    "duplicates": "already stored",
    "amended": "of them with new metadata",
    "failed": "failed",
    "ignored": "ignored as not images",
    "filtered": "filtered out",
    "removed": "removed earlier (see --readd-removed)",
}


def _configure_ingest(parser: Parser) -> None:
    parser.add_inputs(
        "SOURCE", "a folder, image, tar, zip, VOCdevkit, Parquet file or list of URLs"
    )
    parser.add_corpus()
    parser.add_options(IngestOptions, "ingest")


def _ingest(inputs: list[str], **keywords: Any) -> Reply:
    try:
        result = patchspark.ingest(inputs, **keywords)
    except patchspark.IngestFailedError as error:
        logger.error("patchspark: %s", error)
        return Reply(error.result.summary, _ingest_text(error.result.summary), status=1)
    return Reply(result.summary, _ingest_text(result.summary))


def _ingest_text(summary: Mapping[str, Any]) -> str:
    others = [f"{summary[name]:,} {words}" for name, words in _PASSED_OVER.items() if summary[name]]
    lines = [
        "; ".join([f"Added {counted(summary['added'], 'image')}", *others]) + ".",
        f"Corpus: {summary['corpus']}, version {summary['version']}",
    ]
    return "\n".join(lines + [f"Failures: {summary['failures']}"] * bool(summary["failures"]))


VERBS = [
    Verb(
        "ingest",
        "Add images to a corpus; a rerun reads only what is new.",
        "patchspark ingest ~/Pictures --corpus corpus",
        _configure_ingest,
        _ingest,
    ),
]
