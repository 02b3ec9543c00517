"""The bookkeeping that every verb that searches shares: counts, times, notices and the record."""

import logging
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from typing import Any

import numpy as np

from patchspark.core.search.fold import SearchFold
from patchspark.core.search.found import Found, Tally
from patchspark.core.search.identity import query_identity
from patchspark.core.search.matches import Matches
from patchspark.core.search.queries import Queries, QueryImage
from patchspark.core.search.space import Space
from patchspark.scan.runner import Runner, megapixels

logger = logging.getLogger(__name__)


class SearchRun:
    """Makes the fold for each block of queries, and sums up what the folds found."""

    def __init__(self, space: Space, started: float, images: Sequence[QueryImage] = ()) -> None:
        """`images` are where the queries come from. Only a run that is saved needs them."""
        self.space, self.tally = space, Tally()
        self._started, self._query_images = started, images
        self._queries = self._matches = self._short = self._images = self._patches = 0
        self._seconds = {"setup": 0.0, "map": 0.0, "reduce": 0.0}
        self._said: list[str] = []

    @cached_property
    def query_identities(self) -> list[str]:
        return [query_identity(image, self.space.options) for image in self._query_images]

    def job(
        self, runner: Runner, blocks: int, numbers: np.ndarray | slice = slice(None)
    ) -> AbstractContextManager[None]:
        """One progress bar for the passes of all the blocks."""
        return runner.job("Searching", blocks * megapixels(self.space.selection, numbers))

    def fold(self, queries: Queries, known: Matches | None = None) -> SearchFold:
        return SearchFold(queries, self.space.options, self.space.k, known, self.query_identities)

    def count(self, runner: Runner, found: Found) -> Matches:
        """Take note of the runner's last pass, which found all of a block's matches."""
        self.time_pass(runner, found)
        self.count_block(found.matches, found.tally)
        return found.matches

    def time_pass(self, runner: Runner, found: Found) -> None:
        account = runner.passes[-1]
        mapping, reducing = found.tally.phases(account.started, account.ended)
        self._seconds["setup"] = self._seconds["setup"] or account.started - self._started
        self._seconds["map"] += mapping
        self._seconds["reduce"] += reducing

    def count_block(self, matches: Matches, tally: Tally) -> None:
        counts = matches.found.sum(axis=1)
        self._queries += len(counts)
        self._matches += int(counts.sum())
        self._short += int((counts < self.space.options.k).sum())
        self._images = max(self._images, tally.images)
        self._patches = max(self._patches, tally.patches)
        self.tally += tally

    def notify(self, notice: str) -> None:
        """Say something now, and again in the summary's notices."""
        logger.info(notice)
        self._said.append(notice)

    def summary(self, runner: Runner) -> dict[str, Any]:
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
            **runner.summary,
            "exact": self.space.options.is_exact and not self.tally.cut_short,
            "corpus_version": self.space.selection.version,
            "seconds": {name: round(value, 4) for name, value in seconds.items()},
            "core_seconds": {
                stage: round(getattr(self.tally, f"{stage}_seconds"), 4)
                for stage in ("decode", "build", "search")
            },
            "notices": self._said + notices,
        }

    def _notices(self) -> list[str]:
        options, notices = self.space.options, []
        if not self._images and not self._matches:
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
