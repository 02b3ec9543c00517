"""`demo`."""

from typing import Any

import patchspark
from patchspark.cli.parser import Parser
from patchspark.cli.search import RECONSTRUCTED
from patchspark.cli.verb import Reply, Verb


def _configure(parser: Parser) -> None:
    parser.add_output(needed=False)


def _run(**keywords: Any) -> Reply:
    result = patchspark.demo(**keywords)
    text = "Found {dropped} copies among {images} pictures\n{report}\n".format(
        **result.summary["dedup"]
    )
    text += (
        "Searched {patches_searched:,} patches of {images_searched} photos for {queries:,} patches"
        " of a cat\n{report}\n".format(**result.summary["search"])
    )
    return Reply(result.summary, text + RECONSTRUCTED.format(**result.summary["reconstruct"]))


VERBS = [
    Verb(
        "demo",
        "Find copies among, search and rebuild a few bundled photos, in ./patchspark-demo.",
        "patchspark demo",
        _configure,
        _run,
    )
]
