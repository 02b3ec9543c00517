"""The bookkeeping that every verb that searches shares: counts, times, notices and the record."""

import logging
import time
from dataclasses import asdict
from typing import Any

from patchspark.engines.base import Engine
from patchspark.matching.matches import Matches
from patchspark.matching.queries import Queries
from patchspark.matching.scan import Tally, scan
from patchspark.matching.space import Space

logger = logging.getLogger(__name__)


class SearchRun:
    """Scans one block of queries after another, and sums up what that took."""

    def __init__(self, space: Space, queries: int, started: float) -> None:
        space.check_size(queries)
        self.space, self.tally = space, Tally()
        self._expected, self._started = queries, started
        self._queries = self._matches = self._short = self._images = self._patches = 0
        self._seconds = {"setup": 0.0, "map": 0.0, "reduce": 0.0}

    def scan(self, engine: Engine, queries: Queries) -> Matches:
        before = time.time()
        if not self._queries:
            self._seconds["setup"] = before - self._started
        label = "Searching"
        if len(queries) < self._expected:
            label += f" for {self._queries + len(queries):,} of {self._expected:,} patches"
        found = scan(engine, self.space, queries, label=label)
        after = time.time()
        # An executor's clock may differ from the driver's.
        mapped = min(max(found.tally.finished_at, before), after)
        self._seconds["map"] += mapped - before
        self._seconds["reduce"] += after - mapped
        counts = found.matches.found.sum(axis=1)
        self._queries += len(queries)
        self._matches += int(counts.sum())
        self._short += int((counts < self.space.options.k).sum())
        self._images = max(self._images, found.tally.images)
        self._patches = max(self._patches, found.tally.patches)
        self.tally += found.tally
        return found.matches

    def summary(self) -> dict[str, Any]:
        """The summary so far. Its notices are logged too, so call it once."""
        seconds = {**self._seconds, "total": time.time() - self._started}
        notices = self._notices()
        for notice in notices:
            logger.warning(notice)
        return {
            "images_searched": self._images,
            "patches_searched": self._patches,
            "queries": self._queries,
            "matches": self._matches,
            "distance_computations": self.tally.distances,
            "images_cut_short": len(self.tally.cut_short),
            "exact": self.space.options.is_exact and not self.tally.cut_short,
            "corpus_version": self.space.selection.version,
            "seconds": {name: round(value, 4) for name, value in seconds.items()},
            "core_seconds": {
                stage: round(getattr(self.tally, f"{stage}_seconds"), 4)
                for stage in ("decode", "build", "search")
            },
            "notices": notices,
        }

    def settings(self) -> dict[str, Any]:
        """What was searched, and how, for `run.json`."""
        selection = self.space.selection
        return {
            "corpus": str(selection.corpus),
            "corpus_version": selection.version,
            "options": asdict(self.space.options),
        }

    def _notices(self) -> list[str]:
        options, notices = self.space.options, []
        if not self._images:
            notices.append("The only image is the query itself: --include-self searches it.")
        elif self._short:
            cause = "no more exist" if options.is_exact else "the search met no more"
            notices.append(
                f"{self._short:,} of {self._queries:,} query patches have fewer than"
                f" {options.k:,} matches: {'time ran out' if self.tally.cut_short else cause}."
            )
        if self.tally.cut_short:
            count = len(self.tally.cut_short)
            notices.append(f"The deadline cut the search short on {count:,} of the images.")
        return notices
