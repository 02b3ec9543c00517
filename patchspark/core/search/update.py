"""`search --since`: scan only what an earlier result does not settle."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from patchspark.core.search.matches import Matches
from patchspark.core.search.queries import Queries, QueryImage
from patchspark.core.search.run import SearchRun
from patchspark.core.search.stored import EarlierResult, NotReusable
from patchspark.scan.runner import Runner
from patchspark.storage.location import Location
from patchspark.storage.output import Output


class Update:
    """Brings an earlier result up to date, or else says why the search must be a full one."""

    def __init__(
        self, since: Location, output: Output | None, run: SearchRun, images: Sequence[QueryImage]
    ) -> None:
        self._since, self._run = since, run
        self.earlier: EarlierResult | None = None
        self._reason: str | None = None
        self._again = 0
        asked = list(zip(run.query_identities, (len(image.rows) for image in images), strict=True))
        try:
            if output and output.is_first_run(since):
                raise NotReusable("there is no earlier result there yet")
            self.earlier = EarlierResult(since, run.space, asked)
        except NotReusable as reason:
            self._reason = str(reason)
            run.notify(f"This is a full search, not an update of {since}: {reason}.")

    def matches(self, runner: Runner, block: Queries) -> Matches:
        """Search the new images for every query, and the old ones for those that are stale."""
        assert self.earlier
        run, selection = self._run, self._run.space.selection
        known, covered = self.earlier.known(runner, block), self.earlier.covered
        new = np.flatnonzero(~covered)
        found = runner.fold(run.fold(block, known.matches), selection, numbers=new)
        run.time_pass(runner, found)
        matches, tally = found.matches, found.tally
        if len(stale := np.flatnonzero(known.stale)):
            self._again += len(stale)
            start = Matches(matches.distances[stale], matches.places[stale])
            fold, label = run.fold(block.take(stale), start), "Searching the earlier images again"
            again = runner.fold(fold, selection, label, numbers=np.flatnonzero(covered))
            run.time_pass(runner, again)
            matches.distances[stale] = again.matches.distances
            matches.places[stale] = again.matches.places
            tally += again.tally
        run.count_block(matches, tally)
        return matches

    def summary(self) -> dict[str, Any]:
        """Call it once, after the last block: it also adds the run's notice."""
        summary = {"result": str(self._since), "full_search_because": self._reason}
        if self.earlier is None:
            return summary
        new, removed = int((~self.earlier.covered).sum()), self.earlier.removed
        self._run.notify(
            f"Updated the result in {self._since}. New images: {new:,}. Removed: {removed:,}."
            f" Query patches searched in full, being new or having lost a match: {self._again:,}."
        )
        return summary | {"new": new, "removed": removed, "queries_in_full": self._again}
