"""Runs every setting at one patch size, and makes a row of figures for each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from patchspark.core.benchmark.accuracy import Accuracy
from patchspark.core.benchmark.settings import Setting
from patchspark.core.benchmark.single import Measured, SingleImageFold, peak_bytes
from patchspark.core.search.fold import SearchFold
from patchspark.core.search.methods.base import UNLIMITED
from patchspark.core.search.queries import Queries, QueryImage
from patchspark.core.search.space import Space
from patchspark.scan.runner import Runner

Row = dict[str, Any]


@dataclass(frozen=True)
class Merged:
    """A setting run as `search` runs it: over all the images, into one result."""

    score: Measured = field(default_factory=Measured)
    map_seconds: float = 0.0
    """Wall time until the last image was done."""
    reduce_seconds: float = 0.0
    """Wall time from then until the driver had the result."""

    def __add__(self, other: "Merged") -> "Merged":
        return Merged(
            self.score + other.score,
            self.map_seconds + other.map_seconds,
            self.reduce_seconds + other.reduce_seconds,
        )


@dataclass(frozen=True)
class MethodComparison:
    """Each query image is a job of its own, as in the paper. `space` has the exact options."""

    space: Space
    images: Sequence[QueryImage]
    settings: Sequence[Setting]
    scale: float = 1.0
    """The protocol's query patches over these. Search times and distances are multiplied by it."""

    def rows(self, runner: Runner, kdtree_sample: int, kdtree_images: int) -> list[Row]:
        """The kd-tree can take minutes on one image, so it gets a smaller comparison of its own."""
        slow = [setting for setting in self.settings if setting.options.method == "kdtree"]
        quick = [setting for setting in self.settings if setting not in slow]
        rows = replace(self, settings=quick)._measure(runner)
        if slow:
            smaller = self._reduced(kdtree_sample, kdtree_images)
            rows += replace(smaller, settings=[quick[0], *slow])._measure(runner)[1:]
        return rows

    def _reduced(self, sample: int, count: int) -> "MethodComparison":
        options, images = self.space.options, []
        for image in self.images:
            kept = np.random.default_rng(options.seed).permutation(len(image.rows))[:sample]
            images.append(replace(image, rows=image.rows[kept], cols=image.cols[kept]))
        order = self.space.selection.shuffled(options.seed)
        order = order[self.space.patch_counts[order] > 0]
        # A query leaves its own image out, so other images come first.
        order = order[np.isin(order, self.space.own_images(images)).argsort(stable=True)]
        space = Space(self.space.selection.take(order[:count]), options)
        scale = sum(len(each.rows) for each in self.images) / sum(len(each.rows) for each in images)
        return MethodComparison(space, images, self.settings, scale)

    def _measure(self, runner: Runner) -> list[Row]:
        singles, jobs = [Measured()] * len(self.settings), [Merged()] * len(self.settings)
        for number, image in enumerate(self.images):
            size = self.space.options.patch_size
            label = f"{size}x{size}, query {number + 1} of {len(self.images)}"
            for queries in self.space.blocks([image]):
                scores = self._single_images(runner, queries, label)
                singles = [total + more for total, more in zip(singles, scores, strict=True)]
                done = self._jobs(runner, queries, label)
                jobs = [total + more for total, more in zip(jobs, done, strict=True)]
        peaks = self._peak_megabytes()
        return [
            _row(setting, single, job, self.scale, peaks[setting.options.method])
            for setting, single, job in zip(self.settings, singles, jobs, strict=True)
        ]

    def _single_images(self, runner: Runner, queries: Queries, label: str) -> list[Measured]:
        fold = SingleImageFold(queries, [each.options for each in self.settings], self.space.k)
        return runner.fold(fold, self.space.selection, f"{label}, image by image")

    def _jobs(self, runner: Runner, queries: Queries, label: str) -> Iterator[Merged]:
        truth = None
        for setting in self.settings:
            space = Space(self.space.selection, setting.options)
            named = f"{label}, {setting.options.method}, {setting.name}"
            found = runner.fold(SearchFold(queries, space.options, space.k), space.selection, named)
            seconds = found.tally.phases(runner.passes[-1].started, runner.passes[-1].ended)
            truth = truth or found.matches
            yield Merged(Measured(Accuracy.of(found.matches, truth), found.tally), *seconds)

    def _peak_megabytes(self) -> dict[str, float]:
        """By method, at its first setting, on the largest image."""
        largest = self.space.patch_counts.argmax(axis=0, keepdims=True)
        image = next(self.space.selection.partitions(1, largest)[0].read())
        queries = Queries.of_vectors(next(self.space.blocks(self.images[:1])).vectors)
        methods = {setting.options.method: setting.options for setting in self.settings[::-1]}
        return {
            method: peak_bytes(queries, options, self.space.k, image) / 1e6
            for method, options in methods.items()
        }


def _row(setting: Setting, single: Measured, job: Merged, scale: float, megabytes: float) -> Row:
    options = setting.options
    return {
        "patch_size": options.patch_size,
        "method": options.method,
        "setting": setting.name,
        "eps": options.eps,
        "deadline": options.deadline,
        "budget": None if options.budget == UNLIMITED else options.budget,
        "image_searches": single.tally.images,
        "scaled_by": scale,
        **_per_image(single, scale, ""),
        **_per_image(job.score, scale, "merged_"),
        "decode_seconds": single.tally.decode_seconds / single.tally.images,
        "peak_megabytes": megabytes,
        "map_seconds": job.map_seconds,
        "reduce_seconds": job.reduce_seconds,
    }


def _per_image(score: Measured, scale: float, prefix: str) -> Row:
    tally = score.tally
    build, search = tally.build_seconds / tally.images, scale * tally.search_seconds / tally.images
    columns = {
        **score.accuracy.columns(),
        "seconds": build + search,
        "build_seconds": build,
        "search_seconds": search,
        "distance_computations": round(scale * tally.distances / tally.images),
        "images_cut_short": len(tally.cut_short),
    }
    return {prefix + name: value for name, value in columns.items()}
