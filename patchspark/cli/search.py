"""`search` and `reconstruct`."""

from collections.abc import Collection
from typing import Any

import patchspark
from patchspark.cli.parser import Parser
from patchspark.cli.verb import Reply, Verb, counted
from patchspark.errors import InputError
from patchspark.options.estimate import EstimateOptions
from patchspark.options.search import QueryOptions, SearchOptions
from patchspark.progress import duration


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
    parser.add_switch("--estimate", "time a sample, and predict the search; needs no --output")
    parser.add_options(EstimateOptions, "with --estimate", "target")


def _search(
    inputs: list[str], target: EstimateOptions, estimate: bool = False, **keywords: Any
) -> Reply:
    if estimate:
        return _estimate(inputs, target=target, **keywords)
    if target != EstimateOptions():
        raise InputError("--for-images and --for-cores describe an estimate: add --estimate")
    summary = patchspark.search(inputs, **keywords).summary
    text = (
        "{matches:,} matches for {queries:,} query patches, among {patches_searched:,} patches"
        " of {images_searched:,} images, in {seconds[total]:.1f} s\n{report}"
    )
    return Reply(summary, text.format(**summary))


def _estimate(inputs: list[str], **keywords: Any) -> Reply:
    if "since" in keywords:
        raise InputError("--estimate predicts a full search: drop --since, and give --for-images")
    for unused in ("output", "overwrite"):
        keywords.pop(unused, None)
    estimate = patchspark.estimate_search(inputs, **keywords)
    text = (
        f"About {duration(estimate.wall_seconds)} for {estimate.images:,} images on"
        f" {counted(estimate.cores, 'core')}: {estimate.core_hours:,.3f} core-hours.\n"
        f"From {estimate.sampled_images:,} images: setup {duration(estimate.setup_seconds)},"
        f" reduce {duration(estimate.reduce_seconds)},"
        f" map {estimate.map_seconds_per_image:.3g} s an image."
    )
    return Reply(estimate.summary, text)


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
        _search,
    ),
    Verb(
        "reconstruct",
        "Rebuild a photo from patches of other photos.",
        "patchspark reconstruct cat.jpg --corpus corpus --output rebuilt",
        _configure_reconstruct,
        _reconstruct,
    ),
]
