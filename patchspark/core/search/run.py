"""The bookkeeping that every verb that searches shares: counts, times, notices and the record."""

import logging
import time
from collections.abc import Sequence
from dataclasses import asdict
from functools import cached_property
from typing import Any

import numpy as np

from patchspark.core.search.checkpoint import Checkpoints, ScanCheckpoint
from patchspark.core.search.found import Found, Tally
from patchspark.core.search.identity import query_identity, settings_identity
from patchspark.core.search.matches import Matches
from patchspark.core.search.queries import Queries, QueryImage
from patchspark.core.search.scan import scan
from patchspark.core.search.space import Space
from patchspark.engines.base import Engine
from patchspark.progress import duration
from patchspark.storage.output import Output

logger = logging.getLogger(__name__)

_LONG_SECONDS = 10


class SearchRun:
    """Scans one block of queries after another, and sums up what that took.

    With an `output`, a long run keeps checkpoints there. `images` are where the queries come from.
    """

    def __init__(
        self,
        space: Space,
        queries: int,
        started: float,
        output: Output | None = None,
        images: Sequence[QueryImage] = (),
    ) -> None:
        space.check_size(queries)
        self.space, self.tally = space, Tally()
        self._expected, self._started, self._query_images = queries, started, images
        self._queries = self._matches = self._short = self._images = self._patches = 0
        self._resumed = 0
        self._seconds = {"setup": 0.0, "map": 0.0, "reduce": 0.0}
        self._said: list[str] = []
        self._has_forecast = False
        self._checkpoints = None
        if output:
            self._checkpoints = Checkpoints(output.checkpoints({"scans": True}), self._identity)

    @cached_property
    def query_identities(self) -> list[str]:
        return [query_identity(image, self.space.options) for image in self._query_images]

    def _identity(self) -> object:
        settings = settings_identity(self.space.options)
        return settings, self.space.selection.fingerprint(), self.query_identities

    def scan(self, engine: Engine, queries: Queries) -> Matches:
        found = self.scan_part(engine, queries)
        self.count_block(found.matches, found.tally)
        return found.matches

    def scan_part(
        self,
        engine: Engine,
        queries: Queries,
        numbers: np.ndarray | None = None,
        start: Matches | None = None,
    ) -> Found:
        """One of several scans of a block. Call `count_block` after the last."""
        before = time.time()
        self._seconds["setup"] = self._seconds["setup"] or before - self._started
        label = "Searching"
        if len(queries) < self._expected:
            label += f" for {self._queries + len(queries):,} of {self._expected:,} patches"
        checkpoint = None
        if self._checkpoints:
            inputs = [queries.vectors, queries.excluded, numbers, start.places if start else None]
            checkpoint = ScanCheckpoint(self._checkpoints, *(a for a in inputs if a is not None))
        blocks_left = (self._expected - self._queries) / len(queries) if numbers is None else 1
        found = scan(
            engine,
            self.space,
            queries,
            numbers=numbers,
            start=start,
            label=label,
            checkpoint=checkpoint,
            forecast=lambda left: self._forecast(time.time() - before, left, blocks_left),
        )
        after = time.time()
        if self._queries:  # Blocks may be too short to forecast. The first may have compiled.
            self._forecast(after - before, 0, blocks_left)
        mapping, reducing = found.tally.phases(before, after)
        self._seconds["map"] += mapping
        self._seconds["reduce"] += reducing
        self._resumed = max(self._resumed, checkpoint.resumed_images if checkpoint else 0)
        return found

    def count_block(self, matches: Matches, tally: Tally) -> None:
        counts = matches.found.sum(axis=1)
        self._queries += len(counts)
        self._matches += int(counts.sum())
        self._short += int((counts < self.space.options.k).sum())
        self._images = max(self._images, tally.images)
        self._patches = max(self._patches, tally.patches)
        self.tally += tally

    def _forecast(self, spent: float, left: float, blocks: float) -> None:
        expected = (spent + left) * blocks - spent
        if not self._has_forecast and expected > _LONG_SECONDS:
            logger.info("Expected time: about %s more, at the present rate.", duration(expected))
        self._has_forecast = True

    def notify(self, notice: str) -> None:
        """Say something now, and again in the summary's notices."""
        logger.info(notice)
        self._said.append(notice)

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
            "images_resumed": self._resumed,
            "exact": self.space.options.is_exact and not self.tally.cut_short,
            "corpus_version": self.space.selection.version,
            "seconds": {name: round(value, 4) for name, value in seconds.items()},
            "core_seconds": {
                stage: round(getattr(self.tally, f"{stage}_seconds"), 4)
                for stage in ("decode", "build", "search")
            },
            "notices": self._said + notices,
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
