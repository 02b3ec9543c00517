"""What an audit reports, and how hard it looks."""

from dataclasses import dataclass
from operator import index

from patchspark.errors import InputError
from patchspark.options.fields import Options, option

MOST_MATCHES = 256


def _box(text: str) -> tuple[int, ...]:
    return tuple(int(side) for side in text.split(","))


@dataclass(frozen=True, kw_only=True)
class AuditOptions(Options):
    """What is asked, the least score of a finding, and the breadth of the search."""

    region: tuple[int, int, int, int] | None = option(
        None,
        "find every photo that holds this box of the query, even if it is a logo or a stamp",
        metavar="TOP,LEFT,BOTTOM,RIGHT",
        parse=_box,
    )
    clones: bool = option(False, "also find regions that are repeated inside one query")
    min_score: float = option(
        0.5, "report regions that score at least this, of 1", metavar="S", above=0, maximum=1
    )
    k: int = option(
        4,
        "matches for each keypoint at first; more are taken where copies crowd them out",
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

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.region is None:
            return
        try:
            sides = _box(self.region) if isinstance(self.region, str) else map(index, self.region)
            top, left, bottom, right = sides
        except (TypeError, ValueError):
            top = left = bottom = right = 0
        if not (0 <= top < bottom and 0 <= left < right):
            raise InputError(
                "--region must be four whole numbers of pixels: top, left, a larger bottom and a"
                f" larger right; not {self.region!r}"
            )
        object.__setattr__(self, "region", (top, left, bottom, right))
