"""What `ingest` accepts, and how it downloads."""

from dataclasses import dataclass

from patchspark.options.fields import Options, option


@dataclass(frozen=True, kw_only=True)
class IngestOptions(Options):
    """Filters, download limits, and how much may fail."""

    max_failed: float = option(
        0.5, "fail if a larger share of new items fails", metavar="SHARE", minimum=0, maximum=1
    )
