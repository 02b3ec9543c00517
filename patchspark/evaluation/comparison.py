"""Runs every setting at one patch size, and makes a row of figures for each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from patchspark.engines.base import Engine
from patchspark.engines.fold import fold_corpus
from patchspark.evaluation.accuracy import Accuracy
from patchspark.evaluation.settings import Setting
from patchspark.evaluation.single import Score, SingleImageFold, peak_bytes
from patchspark.evaluation.whole import Job, timed_scan
from patchspark.matching.methods.base import UNLIMITED
from patchspark.matching.queries import Queries, QueryImage
from patchspark.matching.scan import scan
from patchspark.matching.space import Space

Row = dict[str, Any]


@dataclass(frozen=True)
class Comparison:
    """Each query image is a job of its own, as in the paper. `space` has the exact options."""

    space: Space
    images: Sequence[QueryImage]
    settings: Sequence[Setting]
    kdtree_images: int

    @cached_property
    def others(self) -> np.ndarray:
        """In seeded order, the images that hold a patch and are not themselves queries."""
        order = self.space.selection.shuffled(self.space.options.seed)
        own = np.isin(order, self.space.own_images(self.images))
        usable = self.space.patch_counts[order] > 0
        return order[usable & ~own] if (usable & ~own).any() else order[usable]

    def rows(self, engine: Engine) -> list[Row]:
        singles, jobs = [Score()] * len(self.settings), [Job()] * len(self.settings)
        for number, image in enumerate(self.images):
            size = self.space.options.patch_size
            label = f"{size}x{size}, query {number + 1} of {len(self.images)}"
            for queries in self.space.blocks([image]):
                scores = self._single_images(engine, queries, label)
                singles = [total + more for total, more in zip(singles, scores, strict=True)]
                done = self._jobs(engine, queries, label)
                jobs = [total + more for total, more in zip(jobs, done, strict=True)]
        peaks = self._peak_megabytes()
        return [
            _row(setting, single, job) | {"peak_megabytes": peaks[setting.options.method]}
            for setting, single, job in zip(self.settings, singles, jobs, strict=True)
        ]

    @property
    def _few(self) -> np.ndarray:
        return self.others[: self.kdtree_images]

    def _single_images(self, engine: Engine, queries: Queries, label: str) -> list[Score]:
        options = [setting.options for setting in self.settings]
        fold = SingleImageFold(queries, options, self.space.k, {"kdtree": self._few.tolist()})
        return fold_corpus(engine, fold, self.space.selection, f"{label}, image by image")

    def _jobs(self, engine: Engine, queries: Queries, label: str) -> Iterator[Job]:
        truths = {}
        for setting in self.settings:
            method = setting.options.method
            numbers = self._few if method == "kdtree" else None
            space = Space(self.space.selection, setting.options)
            named = f"{label}, {method}, {setting.name}"
            found, *seconds = timed_scan(engine, space, queries, numbers, named)
            if setting is self.settings[0]:
                truths["all"] = found
            elif numbers is not None and "few" not in truths:
                truths["few"] = scan(engine, self.space, queries, numbers=numbers, label=label)
            truth = truths["all" if numbers is None else "few"]
            yield Job(Score(Accuracy.of(found.matches, truth.matches), found.tally), *seconds)

    def _peak_megabytes(self) -> dict[str, float]:
        """By method, on the largest image."""
        largest = self.others[[self.space.patch_counts[self.others].argmax()]]
        image = next(self.space.selection.partitions(1, largest)[0].read())
        queries = Queries.of_vectors(next(self.space.blocks(self.images[:1])).vectors)
        methods = {setting.options.method: setting.options for setting in self.settings[::-1]}
        return {
            method: peak_bytes(queries, options, self.space.k, image) / 1e6
            for method, options in methods.items()
        }


def _row(setting: Setting, single: Score, job: Job) -> Row:
    options, alone, whole = setting.options, single.tally, job.score.tally
    return {
        "patch_size": options.patch_size,
        "method": options.method,
        "setting": setting.name,
        "eps": options.eps,
        "deadline": options.deadline,
        "budget": None if options.budget == UNLIMITED else options.budget,
        "image_searches": alone.images,
        **single.accuracy.columns(),
        "seconds": (alone.build_seconds + alone.search_seconds) / alone.images,
        "build_seconds": alone.build_seconds / alone.images,
        "search_seconds": alone.search_seconds / alone.images,
        "decode_seconds": alone.decode_seconds / alone.images,
        "distance_computations": round(alone.distances / alone.images),
        "images_cut_short": len(alone.cut_short),
        **job.score.accuracy.columns("merged_"),
        "merged_seconds": (whole.build_seconds + whole.search_seconds) / whole.images,
        "merged_distance_computations": round(whole.distances / whole.images),
        "map_seconds": job.map_seconds,
        "reduce_seconds": job.reduce_seconds,
    }
