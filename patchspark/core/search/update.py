"""`search --since`: scan only what an earlier result does not settle."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from patchspark.core.search.earlier import EarlierResult, NotReusable
from patchspark.core.search.matches import Matches
from patchspark.core.search.queries import Queries
from patchspark.core.search.run import SearchRun
from patchspark.engines.base import Engine
from patchspark.storage.location import Location
from patchspark.storage.output import RUN_FILE, Output


class Update:
    """Brings an earlier result up to date, or else searches in full and says why."""

    def __init__(
        self,
        since: Location,
        output: Output | None,
        run: SearchRun,
        queries: Sequence[tuple[str, int]],
    ) -> None:
        self._since, self._run = since, run
        self._earlier: EarlierResult | None = None
        self._reason: str | None = None
        self._again = 0
        try:
            # A standing search names its own output, which on the first day holds nothing.
            if output and output.folder == since and not (since / RUN_FILE).exists():
                raise NotReusable("there is no earlier result there yet")
            self._earlier = EarlierResult(since, run.space, queries)
        except NotReusable as reason:
            self._reason = str(reason)
            run.notify(f"This is a full search, not an update of {since}: {reason}.")

    def scan(self, engine: Engine, block: Queries) -> Matches:
        if self._earlier is None:
            return self._run.scan(engine, block)
        known, covered = self._earlier.known(block), self._earlier.covered
        stale = np.flatnonzero(known.stale)
        self._again += len(stale)
        if len(stale) == len(block):
            return self._run.scan(engine, block)
        found = self._run.scan_part(engine, block, np.flatnonzero(~covered), known.matches)
        matches, tally = found.matches, found.tally
        if len(stale):
            start = Matches(matches.distances[stale], matches.places[stale])
            again = self._run.scan_part(engine, block.take(stale), np.flatnonzero(covered), start)
            matches.distances[stale] = again.matches.distances
            matches.places[stale] = again.matches.places
            tally += again.tally
        self._run.count_block(matches, tally)
        return matches

    def summary(self) -> dict[str, Any]:
        """Call it once, after the last block: it also adds the run's notice."""
        summary = {"result": str(self._since), "full_search_because": self._reason}
        if self._earlier is None:
            return summary
        new, removed = int((~self._earlier.covered).sum()), self._earlier.removed
        self._run.notify(
            f"Updated the result in {self._since}. New images: {new:,}. Removed: {removed:,}."
            f" Query patches searched in full, being new or having lost a match: {self._again:,}."
        )
        return summary | {"new": new, "removed": removed, "queries_in_full": self._again}
