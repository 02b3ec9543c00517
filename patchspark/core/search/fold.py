"""A search as a fold: each image's patches go into top-k tables, and the tables merge."""

import time
from functools import cached_property

import numpy as np

from patchspark.core.search.features import Feature
from patchspark.core.search.found import Found, Tally
from patchspark.core.search.kernels.distance import Tile
from patchspark.core.search.matches import Matches
from patchspark.core.search.methods.base import UNLIMITED, Allowance, Effort, Searcher
from patchspark.core.search.methods.choose import limits_of, searcher_for
from patchspark.core.search.queries import Queries
from patchspark.core.search.space import searched_pixels
from patchspark.core.search.tiles import strip, tiles_of
from patchspark.corpus.reader import ImageRecord
from patchspark.errors import InputError
from patchspark.imaging.layout import patch_count
from patchspark.options.search import SearchOptions


class SearchFold:
    """Searches images for one block of queries."""

    def __init__(self, queries: Queries, options: SearchOptions, k: int) -> None:
        self._queries, self._options, self.k = queries, options, k
        self._feature, self._compiled = Feature.of(options), False

    @cached_property
    def _searcher(self) -> Searcher:
        return searcher_for(self._queries.vectors, self._options)

    def empty(self) -> Found:
        return Found(Matches.empty(len(self._queries), self.k))

    def merge(self, first: Found, second: Found) -> Found:
        return first.merge(second)

    def add(self, found: Found, image: ImageRecord) -> Found:
        wanted = self._queries.excluded != image.number
        if not wanted.any():
            return found
        started = time.perf_counter()
        prepared = searched_pixels(image, self._feature, self._options)
        decoded = time.perf_counter()
        matches = self._table_for_one_image(found.matches)
        patches = int(patch_count(prepared.shape[:2], self._options.patch_size))
        effort = self._search(prepared, image, patches, wanted, matches)
        tally = Tally(
            images=1,
            patches=patches,
            distances=effort.distances,
            cut_short=frozenset([image.number] if effort.cut_short else []),
            decode_seconds=decoded - started,
            build_seconds=time.perf_counter() - decoded - effort.seconds,
            search_seconds=effort.seconds,
            finished_at=time.time(),
        )
        if matches is not found.matches:
            matches = found.matches.merge(matches)
        return Found(matches, found.tally + tally)

    def _table_for_one_image(self, best: Matches) -> Matches:
        """The running table itself, unless each image needs its own."""
        options = self._options
        k = min(self.k, options.per_source or self.k)
        # What a budget buys must not depend on the images that came before.
        if options.budget and not options.uses_lsh:
            return Matches.empty(len(self._queries), k)
        return Matches.empty(len(self._queries), k, best.thresholds) if k < self.k else best

    def _compile(self, tile: Tile) -> None:
        """Run the kernels once for nothing, so that no deadline pays for compiling them."""
        count = len(self._queries)
        allowance = Allowance((np.arange(count) == 0).astype(np.int64), np.inf)
        self._searcher.search(strip(tile, 0, 1), Matches.empty(count, 1), allowance)
        self._compiled = True

    def _search(
        self,
        prepared: np.ndarray,
        image: ImageRecord,
        patches: int,
        wanted: np.ndarray,
        matches: Matches,
    ) -> Effort:
        """Search tile by tile, sharing out the image's budget and deadline by area."""
        budget, deadline = limits_of(self._options, patches)
        effort, remaining = Effort(), patches
        for tile in tiles_of(prepared, image.number, self._feature, self._options):
            if tile.size**2 * tile.planes.shape[2] != self._queries.vectors.shape[1]:
                raise InputError(f"the feature of {image.source} has other channels than the query")
            if deadline < np.inf and not self._compiled:
                self._compile(tile)
            share = tile.rows * tile.cols / remaining
            remaining -= tile.rows * tile.cols
            distances = UNLIMITED if budget is None else round(budget * share)
            budget = None if budget is None else budget - distances
            # Nothing here can enter a table that is full of perfect matches from earlier places.
            unbeatable = (matches.thresholds == 0) & (matches.places[:, -1] < tile.origin)
            allowance = Allowance(
                np.where(wanted & ~unbeatable, distances, 0), (deadline - effort.seconds) * share
            )
            if allowance.distances.any():
                effort.add(self._searcher.search(tile, matches, allowance))
        return effort
