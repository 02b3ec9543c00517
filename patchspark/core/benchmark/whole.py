"""A setting run as `search` runs it: one job over all the images, merged into one result."""

import time
from dataclasses import dataclass, field

from patchspark.core.benchmark.single import Score
from patchspark.core.search.found import Found
from patchspark.core.search.queries import Queries
from patchspark.core.search.scan import scan
from patchspark.core.search.space import Space
from patchspark.engines.base import Engine


@dataclass(frozen=True)
class Job:
    score: Score = field(default_factory=Score)
    map_seconds: float = 0.0
    """Wall time until the last image was done."""
    reduce_seconds: float = 0.0
    """Wall time from then until the driver had the result."""

    def __add__(self, other: "Job") -> "Job":
        return Job(
            self.score + other.score,
            self.map_seconds + other.map_seconds,
            self.reduce_seconds + other.reduce_seconds,
        )


def timed_scan(
    engine: Engine, space: Space, queries: Queries, label: str
) -> tuple[Found, float, float]:
    """The result, and the seconds of its map and reduce phases."""
    started = time.time()
    found = scan(engine, space, queries, label=label)
    return found, *found.tally.phases(started, time.time())
