"""`dedup`."""

from typing import Any

import patchspark
from patchspark.cli.parser import Parser
from patchspark.cli.verb import Reply, Verb, counted, estimating
from patchspark.options.dedup import DedupOptions


def _configure(parser: Parser) -> None:
    parser.add_corpus()
    parser.add_output()
    help = "list the corpus's images that have a copy in this other corpus or folder; repeatable"
    parser.add_keyword("--against", action="append", metavar="URI", help=help)
    help = "an earlier output of dedup: describe only the images that are new since then"
    parser.add_keyword("--since", metavar="DIR", help=help)
    parser.add_options(DedupOptions, "copies")
    parser.add_subset()
    parser.add_estimate()


def _dedup(**keywords: Any) -> Reply:
    summary = patchspark.dedup(**keywords).summary
    images = counted(summary["images"], "image")
    if "leaked" in summary:
        others = counted(summary["images_against"], "other")
        found = f"Leaked: {summary['leaked']:,} of {images}, against {others}"
    else:
        found = f"{counted(summary['groups'], 'group')} of copies among {images}"
    if summary["failed"]:
        found += f", and {counted(summary['failed'], 'unreadable file')} skipped"
    text = (
        f"{found}, in {summary['seconds']['total']:.1f} s."
        f" {counted(summary['dropped'], 'file')} to drop; nothing was deleted.\n{summary['report']}"
    )
    return Reply(summary, text)


VERBS = [
    Verb(
        "dedup",
        "Find every copy in a collection, or its leaks into another, and suggest what to drop.",
        "patchspark dedup --corpus photos/ --output copies",
        _configure,
        estimating(_dedup, "estimate_dedup"),
    )
]
