"""When `dedup` may drop one picture for another."""

from dataclasses import dataclass

from patchspark.options.fields import Options, option


@dataclass(frozen=True, kw_only=True)
class DedupOptions(Options):
    """How much of a dropped photo its keeper must show."""

    min_cover: float = option(
        0.9,
        "drop a photo only if its keeper shows this share of its scene; less groups crops that"
        " only overlap",
        metavar="SHARE",
        minimum=0.5,
        maximum=0.995,
    )
