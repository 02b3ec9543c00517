"""A search as a fold: each image's patches go into top-k tables, and the tables merge."""

import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from patchspark.core.search.features import Feature
from patchspark.core.search.found import Found, Tally
from patchspark.core.search.identity import settings_identity
from patchspark.core.search.kernels.distance import Tile
from patchspark.core.search.matches import Matches
from patchspark.core.search.methods.base import UNLIMITED, Allowance, Effort, Searcher
from patchspark.core.search.methods.choose import limits_of, searcher_for, seconds_per_pixel
from patchspark.core.search.methods.device import Gpu
from patchspark.core.search.queries import Queries
from patchspark.core.search.space import searched_pixels
from patchspark.core.search.tiles import strip, tiles_of
from patchspark.corpus.reader import ImageRecord
from patchspark.engines.base import Engine
from patchspark.errors import InputError
from patchspark.imaging.layout import patch_count
from patchspark.options.search import SearchOptions
from patchspark.scan.fold import Fold

_POOLING_SECONDS = 0.4
_READING_SECONDS = 15e-9
"""For a pixel's decoding and feature, which a GPU does not spare."""
_BATCH_SAMPLES, _BATCH_TILES = 6 << 20, 64
"""A batch for the GPU: about ten photos of 512 pixels, or many thumbnails."""

_Batch = list[tuple[Tile, Allowance]]


@dataclass(frozen=True)
class _Unfinished(Found):
    """A part's matches so far, and its tiles that wait for the GPU."""

    batch: _Batch = field(default_factory=list)


class SearchFold(Fold[Found]):
    """Searches images for one block of queries.

    Each part starts from the best matches that its process has seen, so only the first is searched
    without thresholds. This is safe because a merge counts a repeated match once.
    """

    def __init__(
        self,
        queries: Queries,
        options: SearchOptions,
        k: int,
        known: Matches | None = None,
        origins: Sequence[str] = (),
    ) -> None:
        """`known` matches, from other images, stay unless beaten. `origins` name the queries."""
        self._queries, self._options, self.k = queries, options, k
        self._feature, self._compiled = Feature.of(options), False
        self._known, self._best, self._origins = known, known, origins
        self._gpu = Gpu(queries.vectors, options)
        self._pooled_at: dict[int, float] = {}
        """By thread."""

    @cached_property
    def _searcher(self) -> Searcher:
        return searcher_for(self._queries.vectors, self._options)

    def empty(self) -> Found:
        return Found(Matches.empty(len(self._queries), self.k))

    @staticmethod
    def merge(first: Found, second: Found) -> Found:
        return first.merge(second)

    def hint(self, total: Found) -> np.ndarray:
        """The thresholds of all the workers' matches, which are tighter than any one worker's."""
        return total.matches.thresholds.copy()

    def start(self, thresholds: np.ndarray | None) -> Found:
        within = np.inf if thresholds is None else thresholds
        return _Unfinished(self._pool(Matches.empty(len(self._queries), self.k, within)))

    def finish(self, found: Found) -> Found:
        tally = found.tally
        if isinstance(found, _Unfinished) and found.batch:
            effort = self._flush(found.batch, found.matches)
            tally += Tally(
                distances=effort.distances, search_seconds=effort.seconds, finished_at=time.time()
            )
        self._pool(found.matches)
        return Found(found.matches, tally)

    def _pool(self, matches: Matches) -> Matches:
        """Add to the process's best matches, and copy them. A race loses only a hint."""
        best = self._best
        self._best = pooled = best.merge(matches) if best else matches.copy()
        self._pooled_at[threading.get_ident()] = time.monotonic()
        return pooled.copy()

    def expect(self, pixels: float, engine: Engine) -> None:
        seconds = pixels * seconds_per_pixel(self._queries.vectors, self._options)
        self._gpu.expect(seconds / engine.workers, must_be_given=engine.name == "spark")

    def seconds_per_pixel(self) -> float | None:
        if self._options.has_own_feature:
            return None
        return _READING_SECONDS + seconds_per_pixel(self._queries.vectors, self._options)

    def identity(self) -> list[Any]:
        asked = [self._origins, self._queries.vectors, self._queries.excluded]
        known = [self._known.places] if self._known else []
        return [settings_identity(self._options), *asked, *known]

    def to_arrays(self, total: Found) -> dict[str, Any]:
        return total.to_arrays()

    def from_arrays(self, arrays: Mapping[str, np.ndarray]) -> Found:
        return Found.from_arrays(arrays)

    def add(self, found: Found, image: ImageRecord) -> Found:
        wanted = self._queries.excluded != image.number
        if not wanted.any():
            return found
        started = time.perf_counter()
        prepared = searched_pixels(image, self._feature, self._options)
        decoded = time.perf_counter()
        matches = self._table_for_one_image(found.matches)
        patches = int(patch_count(prepared.shape[:2], self._options.patch_size))
        # Tiles wait for those of later images, unless the table or the deadline is this image's.
        is_shared = matches is found.matches and not self._options.deadline
        batch = found.batch if is_shared and isinstance(found, _Unfinished) else None
        effort = self._search(prepared, image, patches, wanted, matches, batch)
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
        waited = time.monotonic() - self._pooled_at.get(threading.get_ident(), np.inf)
        if len(self._pooled_at) > 1 and waited > _POOLING_SECONDS:
            matches = self._pool(matches)
        return replace(found, matches=matches, tally=found.tally + tally)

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
        batch: _Batch | None,
    ) -> Effort:
        """Search tile by tile, sharing out the image's budget and deadline by area."""
        budget, deadline = limits_of(self._options, patches)
        effort, remaining, on_gpu = Effort(), patches, self._gpu.is_ready()
        for tile in tiles_of(prepared, image.number, self._feature, self._options):
            if tile.size**2 * tile.planes.shape[2] != self._queries.vectors.shape[1]:
                raise InputError(f"the feature of {image.source} has other channels than the query")
            if deadline < np.inf and not (self._compiled or on_gpu):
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
            if not allowance.distances.any():
                continue
            if not on_gpu:
                effort.add(self._searcher.search(tile, matches, allowance))
            elif batch is None:
                effort.add(self._flush([(tile, allowance)], matches))
            else:
                batch.append((tile, allowance))
                samples = sum(waiting.planes.size for waiting, _ in batch)
                if samples >= _BATCH_SAMPLES or len(batch) == _BATCH_TILES:
                    effort.add(self._flush(batch, matches))
        return effort

    def _flush(self, batch: _Batch, matches: Matches) -> Effort:
        """Search the tiles on the GPU or, should it fail, on the CPU. Empties the batch."""
        effort = self._gpu.search(batch, matches)
        if effort is None:
            effort = Effort()
            for tile, allowance in batch:
                effort.add(self._searcher.search(tile, matches, allowance))
        batch.clear()
        return effort
