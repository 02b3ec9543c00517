"""`search --estimate`: time a sample, and predict with Arietta and Lawrence's model."""

import io
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow.parquet as pq

from patchspark.core.search.found import Found
from patchspark.core.search.queries import NO_IMAGE, Queries, QueryImage, chosen_corners, read_query
from patchspark.core.search.rows import match_rows
from patchspark.core.search.scan import Progress, scan
from patchspark.core.search.space import Space
from patchspark.corpus.table import select
from patchspark.engines.base import Engine
from patchspark.engines.start import EngineLike, start_engine
from patchspark.imaging.inputs import ImagesLike, list_inputs
from patchspark.options.estimate import EstimateOptions
from patchspark.options.search import QueryOptions, SearchOptions
from patchspark.options.subset import Subset
from patchspark.storage.location import PathLike

_SAMPLE_SECONDS = 8
_LEAST_SAMPLE_PER_WORKER = 3


@dataclass(frozen=True)
class Estimate:
    """A search of N `images` on M `cores` takes TS + TR + N * TM / M."""

    images: int
    cores: int
    sampled_images: int
    setup_seconds: float
    """TS."""
    reduce_seconds: float
    """TR: merging the tables and writing the matches."""
    map_seconds_per_image: float
    """TM, on one core."""

    @property
    def wall_seconds(self) -> float:
        mapping = self.images * self.map_seconds_per_image / min(self.cores, self.images)
        return self.setup_seconds + self.reduce_seconds + mapping

    @property
    def core_hours(self) -> float:
        """Of work: cores that wait during TS and TR are not counted."""
        return self.images * self.map_seconds_per_image / 3600

    @property
    def summary(self) -> dict[str, Any]:
        return asdict(self) | {"wall_seconds": self.wall_seconds, "core_hours": self.core_hours}


def estimate_search(
    queries: ImagesLike,
    *,
    corpus: PathLike,
    target: EstimateOptions = EstimateOptions(),
    options: SearchOptions = SearchOptions(),
    patches: QueryOptions = QueryOptions(),
    subset: Subset = Subset(),
    engine: EngineLike = None,
) -> Estimate:
    """Predict what `search` would take with the same arguments, or at the size of `target`."""
    started = time.time()
    inputs = list_inputs(queries)
    space = Space(select(corpus, subset), options)
    images = [read_query(i, options, partial(chosen_corners, patches, options)) for i in inputs]
    total = sum(len(image.rows) for image in images)
    space.check_size(total)
    count = target.for_images or len(space.selection)
    with start_engine(engine, space.selection.corpus) as running:
        block = next(space.blocks(images))
        blocks = total / len(block)
        sampler = _Sampler(running, space, block)
        # The first tasks start the workers. They may also compile, which a search then need not.
        first = sampler.scan(space, running.workers)
        mapping, reducing = first.tally.phases(started, time.time())
        setup = mapping - first.tally.core_seconds / max(first.tally.images, 1)
        reduce = reducing + _writing(space, block, first, images)
        rate = sampler.rate(count)
        cores = target.for_cores or running.workers
    return Estimate(
        images=count,
        cores=cores,
        sampled_images=rate.images,
        setup_seconds=max(setup, 0) + rate.warm_up_seconds * blocks,
        reduce_seconds=reduce * blocks,
        map_seconds_per_image=rate.seconds_per_image * blocks,
    )


@dataclass(frozen=True)
class _Rate:
    images: int
    seconds_per_image: float
    warm_up_seconds: float
    """What each worker's first images cost beyond that, having no thresholds yet."""


class _Stopwatch:
    """Stands in for a checkpoint, to note the core-seconds and the area done after each batch."""

    def __init__(self, areas: np.ndarray, numbers: np.ndarray) -> None:
        self._areas, self._numbers = areas, numbers
        self.laps = [(0.0, 0.0)]

    def load(self) -> None:
        return None

    def save(self, progress: Progress) -> None:
        done = self._numbers[~progress.pending[self._numbers]]
        self.laps.append((progress.found.tally.core_seconds, self._areas[done].sum()))


class _Sampler:
    def __init__(self, engine: Engine, space: Space, queries: Queries) -> None:
        self._engine, self._space = engine, space
        # Leaving out a query's own image would make a tiny sample look free.
        self._queries = replace(queries, excluded=np.full(len(queries), NO_IMAGE))
        self._order = np.random.default_rng(space.options.seed).permutation(len(space.selection))

    def scan(self, space: Space, size: int, watch: _Stopwatch | None = None) -> Found:
        return scan(
            self._engine,
            space,
            self._queries,
            numbers=self._order[:size],
            label="Sampling",
            checkpoint=watch,
        )

    def rate(self, images: int) -> _Rate:
        """For a search of this many images, from the largest sample that takes some seconds."""
        workers, most = self._engine.workers, min(images, len(self._order))
        rate = self._measure(min(workers * _LEAST_SAMPLE_PER_WORKER, most), images)
        while rate.images < most:
            affordable = int(workers * _SAMPLE_SECONDS / max(rate.seconds_per_image, 1e-4))
            if affordable < 2 * rate.images:
                break
            rate = self._measure(min(affordable, most), images)
        return rate

    def _measure(self, size: int, images: int) -> _Rate:
        """Exact search quickens as its thresholds tighten.

        The k-th best of N images is about as near as the (k n / N)-th best of n, so a sample with
        k scaled down is a model of the whole search.
        """
        space = self._space
        areas = space.sizes.prod(axis=1) / space.sizes.prod(axis=1).mean()
        if space.options.is_exact:
            k = max(1, round(space.options.k * size / images))
            space = Space(space.selection, replace(space.options, k=k))
        watch = _Stopwatch(areas, self._order[:size])
        self.scan(space, size, watch)
        seconds, area = watch.laps[-1]
        cold_seconds, cold_area = watch.laps[1 if len(watch.laps) > 2 else 0]
        each = float((seconds - cold_seconds) / (area - cold_area))
        return _Rate(
            size, each, max(float(cold_seconds - cold_area * each), 0) / self._engine.workers
        )


def _writing(space: Space, block: Queries, found: Found, images: Sequence[QueryImage]) -> float:
    started = time.perf_counter()
    labels = [image.input.label for image in images]
    pq.write_table(match_rows(space, block, found.matches, labels), io.BytesIO())
    return time.perf_counter() - started
