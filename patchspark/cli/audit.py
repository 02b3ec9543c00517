"""`audit`."""

from typing import Any

import patchspark
from patchspark.cli.parser import Parser
from patchspark.cli.verb import Reply, Verb
from patchspark.options.audit import AuditOptions

_TRACED = (
    "{images_affected:,} of {query_images:,} images share pixels with the {images_searched:,}"
    " searched ({images_identical:,} have the same bytes). Findings: {findings:,},"
    " in {seconds[total]:.1f} s\n{report}"
)


def _configure(parser: Parser) -> None:
    parser.add_inputs("QUERY", "an image, a folder of images, or a second corpus")
    parser.add_corpus()
    parser.add_output()
    parser.add_options(AuditOptions, "audit")
    parser.add_subset()


def _audit(inputs: list[str], **keywords: Any) -> Reply:
    result = patchspark.audit(inputs, **keywords)
    return Reply(result.summary, _TRACED.format(**result.summary))


VERBS = [
    Verb(
        "audit",
        "Find which corpus photos the regions of your images came from.",
        "patchspark audit test-set/ --corpus corpus --output findings",
        _configure,
        _audit,
    )
]
