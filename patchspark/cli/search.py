"""`search` and `reconstruct`."""

from collections.abc import Collection
from typing import Any

import patchspark
from patchspark.cli.parser import Parser
from patchspark.cli.verb import Reply, Verb, estimating
from patchspark.options.search import QueryOptions, SearchOptions


def add_search_options(parser: Parser, skip: Collection[str] = ()) -> None:
    """The options of every verb that searches a corpus into an output folder."""
    parser.add_corpus()
    parser.add_output()
    parser.add_options(SearchOptions, "search", skip=skip)
    parser.add_subset(skip=skip)


def _configure_search(parser: Parser) -> None:
    parser.add_inputs("QUERY", "an image, or a folder of images")
    parser.add_options(QueryOptions, "query patches", "patches")
    add_search_options(parser)
    parser.add_keyword(
        "--since",
        metavar="EARLIER_OUTPUT",
        help="scan only the images that this exact result lacks; the matches are the same",
    )
    parser.add_estimate()


def _search(inputs: list[str], **keywords: Any) -> Reply:
    summary = patchspark.search(inputs, **keywords).summary
    text = (
        "{matches:,} matches for {queries:,} query patches, among {patches_searched:,} patches"
        " of {images_searched:,} images, in {seconds[total]:.1f} s\n{report}"
    )
    return Reply(summary, text.format(**summary))


def _configure_reconstruct(parser: Parser) -> None:
    parser.add_keyword("query", metavar="QUERY", help="the image to rebuild")
    add_search_options(parser, skip=("k", "per_source"))


def _reconstruct(**keywords: Any) -> Reply:
    summary = patchspark.reconstruct(**keywords).summary
    return Reply(summary, RECONSTRUCTED.format(**summary))


RECONSTRUCTED = (
    "Rebuilt from {images_used:,} images: {psnr:.2f} dB, SSIM {ssim:.3f}"
    " (the low band alone: {low_band_psnr:.2f} dB, {low_band_ssim:.3f})\n{report}"
)

VERBS = [
    Verb(
        "search",
        "Find the nearest corpus patches to patches of your images.",
        "patchspark search cat.jpg --corpus corpus --output matches --patch-size 8 -k 10",
        _configure_search,
        estimating(_search, "estimate_search"),
    ),
    Verb(
        "reconstruct",
        "Rebuild a photo from patches of other photos.",
        "patchspark reconstruct cat.jpg --corpus corpus --output rebuilt",
        _configure_reconstruct,
        _reconstruct,
    ),
]
