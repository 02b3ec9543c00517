"""`audit`."""

from typing import Any

import patchspark
from patchspark.cli.parser import Parser
from patchspark.cli.verb import Reply, Verb, estimating
from patchspark.options.audit import AuditOptions

_TRACED = (
    "{images_affected:,} of {query_images:,} images share pixels with the {images_searched:,}"
    " searched."
)
_CLONED = "{images_affected:,} of {query_images:,} images repeat a part of themselves."
_COUNTS = {
    "images_identical": "images with the same bytes",
    "clones": "clones among them",
    "common": "common content set aside",
    "images_untextured": "images too flat or small to trace",
    "failed": "images skipped",
}


def _configure(parser: Parser) -> None:
    parser.add_inputs("QUERY", "an image, a folder of images, or a corpus, even the searched one")
    parser.add_corpus(needed=False)
    parser.add_output()
    parser.add_options(AuditOptions, "audit")
    parser.add_subset()
    parser.add_keyword(
        "--since",
        metavar="EARLIER_OUTPUT",
        help="compare only the pairs of images that this earlier audit did not",
    )
    parser.add_estimate()


def _audit(inputs: list[str], **keywords: Any) -> Reply:
    summary = patchspark.audit(inputs, **keywords).summary
    counts = "".join(
        f"; {words}: {summary[key]:,}" for key, words in _COUNTS.items() if summary[key]
    )
    text = _TRACED if summary["images_searched"] else _CLONED
    text += " Findings: {findings:,}" + counts + ". It took {seconds[total]:.1f} s\n{report}"
    return Reply(summary, text.format(**summary))


VERBS = [
    Verb(
        "audit",
        "Find which corpus photos the regions of your images came from.",
        "patchspark audit test-set/ --corpus corpus --output findings",
        _configure,
        estimating(_audit, "estimate_audit"),
    )
]
