"""What an audit reports, and how hard it looks."""

from dataclasses import dataclass

from patchspark.options.fields import Options, option

MOST_MATCHES = 256


@dataclass(frozen=True, kw_only=True)
class AuditOptions(Options):
    """The least score of a finding, and the breadth of the search for candidates."""

    min_score: float = option(
        0.5, "report regions that score at least this, of 1", metavar="S", above=0, maximum=1
    )
    k: int = option(
        4,
        "matches for each query patch at first; more are taken where copies crowd them out",
        metavar="N",
        flag="-k",
        minimum=2,
        maximum=MOST_MATCHES,
    )
    max_side: int | None = option(
        None,
        "halve corpus images until they fit: quicker, but it misses their smallest pieces",
        metavar="PIXELS",
        minimum=32,
    )
