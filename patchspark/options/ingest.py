"""What `ingest` accepts, and how it downloads."""

from dataclasses import dataclass

from patchspark.options.fields import Options, option


@dataclass(frozen=True, kw_only=True)
class IngestOptions(Options):
    """Filters, download limits, and how much may fail."""

    max_failed: float = option(
        0.5,
        "exit with status 1 if more than this share of new items fails; above 1, a count",
        metavar="SHARE",
        minimum=0,
    )
    include: tuple[str, ...] = option((), "only images with a name that matches", metavar="GLOB")
    exclude: tuple[str, ...] = option((), "no image with a name that matches", metavar="GLOB")
    licence: tuple[str, ...] = option(
        (), "only images whose licence, from their metadata, matches", metavar="GLOB"
    )
    longest_side: int | None = option(
        None, "leave out images with a longer side (the paper: 4096)", metavar="N", minimum=1
    )
    readd_removed: bool = option(False, "add images again that `remove` has taken out")
    url_column: str | None = option(
        None, "the column of a URL list that holds the URLs", metavar="NAME"
    )
    image_column: str | None = option(
        None, "the column of a table that holds the images", metavar="NAME"
    )
    ignore_opt_outs: bool = option(False, "also keep images whose X-Robots-Tag header opts out")
    allow_private_urls: bool = option(
        False, "also fetch file:// URLs, and from private and loopback addresses"
    )
    timeout: float = option(
        30.0, "time for one attempt at a download", metavar="SECONDS", above=0, maximum=86_400
    )
    retries: int = option(
        3, "further attempts after a 429, a 5xx or a broken connection", metavar="N", minimum=0
    )
    max_download_mb: float = option(
        100.0, "the largest download, in megabytes", metavar="MB", above=0, maximum=1000
    )
    per_host: int = option(
        16, "downloads at once from one host, over all tasks", metavar="N", minimum=1
    )
    connections: int = option(64, "downloads at once in one task", metavar="N", minimum=1)
