"""Learning a prior: a bounded sample places the clusters, and a fold sums the corpus into them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from patchspark.core.restore.cascade import Cascade, Upscaler
from patchspark.core.restore.examples import SMALLEST_SIDE, generator_for, shrunk, views
from patchspark.core.restore.mixture import Mixture, Sorter, draw_patches
from patchspark.core.restore.planes import Floats
from patchspark.core.restore.resampling import Small
from patchspark.core.restore.sums import ClusterSums
from patchspark.corpus.reader import ImageRecord
from patchspark.corpus.selection import Selection
from patchspark.errors import InputError
from patchspark.options.restore import DenoiseOptions, UpscaleOptions
from patchspark.scan.fold import Fold
from patchspark.scan.runner import Runner, megapixels

_UPSCALE_SCALES = (0.6, 0.65, 0.7, 0.75, 0.8, 0.85)
_DENOISE_SCALES = (0.7, 1.0)  # photos to be denoised have often been compressed themselves
_ANCHOR_PHOTOS = 48
_EXAMPLES_PER_ANCHOR = 1750  # with fewer, the regressions of a small corpus overfit
# Low qualities are few, since their large errors would outweigh the rest.
_JPEG_QUALITIES = (20, 35, 40, 45, 50, 50, 55, 60, 65, 70, 75, 75, 80, 85, 90, 95)
_BLANK = 0.5 / 255  # a plane that varies less than this shows nothing
_MIXTURE_PHOTOS = 200
_MIXTURE_SAMPLE = 100_000
_PATCHES_PER_PHOTO = 8192

_Example = tuple[Floats, tuple[Small, Small]]
"""A sharp plane, and its small copies in a clean file and in a JPEG."""


def usable_photos(selection: Selection) -> Selection:
    """Leave out the images that are too small to learn from."""
    sides = np.minimum(*(selection.catalog[side].to_numpy() for side in ("width", "height")))
    usable = np.flatnonzero(sides >= SMALLEST_SIDE)
    if not len(usable):
        raise InputError(
            f"{selection.corpus} has no image of {SMALLEST_SIDE}x{SMALLEST_SIDE} pixels or more"
            " to learn from: ingest larger photos"
        )
    return selection.take(usable)


def learn_upscaler(
    runner: Runner,
    photos: Selection,
    seed: int,
    size: int,
    *,
    factor: int,
    options: UpscaleOptions,
) -> Upscaler:
    """Learn both cascades, with one scan for each stage. They are made to suit `size` photos."""
    draw = _DrawExamples(seed, factor, scan=0)
    drawn = _sample(runner, draw, photos, photos.shuffled(seed)[:_ANCHOR_PHOTOS])
    sample = [example for examples in drawn for example in examples]
    if not any(np.ptp(truth) > _BLANK for truth, _ in sample):
        raise _blank(photos)
    examples = sum(truth.size for truth, _ in sample) / factor**2 * size / len(drawn)
    most = math.ceil(examples / _EXAMPLES_PER_ANCHOR)
    counts = (min(options.anchors, most), min(options.jpeg_anchors, most))
    depths = (options.stages, options.jpeg_stages)
    cascades, rng = [Cascade(factor)] * 2, np.random.default_rng(seed)
    attempts = [[(s[kind].enlarged(factor), s[kind]) for _, s in sample] for kind in (0, 1)]
    with runner.job("Learning", max(depths) * megapixels(photos)):
        for stage in range(max(depths)):
            kinds = [kind for kind in (0, 1) if stage < depths[kind]]
            anchors = {k: cascades[k].next_anchors(attempts[k], counts[k], rng) for k in kinds}
            # Fresh views, so that a stage sees the errors that earlier ones make on unseen pixels.
            fold = _StageFold(tuple(cascades), anchors, replace(draw, scan=stage + 1))
            for kind, sums in zip(kinds, runner.fold(fold, photos), strict=True):
                cascades[kind] = grown = cascades[kind].extended(anchors[kind], sums)
                attempts[kind] = [
                    (grown.improve(plane, small, grown.stages[-1]), small)
                    for plane, small in attempts[kind]
                    if stage + 1 < depths[kind]
                ]
    return Upscaler(cascades[0], cascades[1] if options.jpeg_stages else None)


def learn_mixture(
    runner: Runner, photos: Selection, seed: int, size: int, *, options: DenoiseOptions
) -> Mixture:
    """Learn a denoising prior, with one scan of the photos."""
    numbers = photos.shuffled(seed)[:_MIXTURE_PHOTOS]
    draw = _DrawPatches(seed, scan=0, count=_MIXTURE_SAMPLE // len(numbers))
    patches = np.concatenate(_sample(runner, draw, photos, numbers))
    if not np.abs(patches).max() > _BLANK:
        raise _blank(photos)
    sorter = Mixture.from_sample(patches, options.components).sorter()
    draw = replace(draw, scan=1, count=max(_MIXTURE_SAMPLE // size, _PATCHES_PER_PHOTO))
    return Mixture.from_sums(*runner.fold(_MixtureFold(sorter, draw), photos, "Learning"))


def _sample(runner: Runner, draw: Any, photos: Selection, numbers: np.ndarray) -> list[Any]:
    drawn = runner.map(draw, photos, "Sampling", numbers=numbers)
    return [drawn[number] for number in numbers if number in drawn]


def _blank(photos: Selection) -> InputError:
    return InputError(f"the images of {photos.corpus} are blank: ingest photos to learn from")


@dataclass(frozen=True)
class _DrawExamples:
    seed: int
    factor: int
    scan: int

    def __call__(self, image: ImageRecord) -> list[_Example]:
        rng, factor = generator_for(image, self.seed, self.scan), self.factor
        examples = []
        for view in views(image, _UPSCALE_SCALES, rng, grey=True):
            truth = view[: len(view) // factor * factor, : view.shape[1] // factor * factor, 0]
            quality = int(rng.choice(_JPEG_QUALITIES))
            examples.append((truth, (shrunk(truth, factor), shrunk(truth, factor, quality))))
        return examples


@dataclass(frozen=True)
class _DrawPatches:
    seed: int
    scan: int
    count: int

    def __call__(self, image: ImageRecord) -> Floats:
        rng = generator_for(image, self.seed, self.scan)
        shown = views(image, _DENOISE_SCALES, rng)
        return np.concatenate([draw_patches(view, self.count // len(shown), rng) for view in shown])


class _SumsFold(Fold[list[ClusterSums]]):
    @staticmethod
    def merge(first: list[ClusterSums], second: list[ClusterSums]) -> list[ClusterSums]:
        return [ours.merge(theirs) for ours, theirs in zip(first, second, strict=True)]

    def to_arrays(self, total: list[ClusterSums]) -> dict[str, np.ndarray]:
        return {
            f"{name}_{number}": array
            for number, sums in enumerate(total)
            for name, array in sums.to_arrays().items()
        }

    def from_arrays(self, arrays: Mapping[str, np.ndarray]) -> list[ClusterSums]:
        return [
            sums.add_arrays(arrays[f"counts_{number}"], arrays[f"products_{number}"])
            for number, sums in enumerate(self.empty())
        ]


@dataclass(frozen=True, eq=False)
class _StageFold(_SumsFold):
    cascades: Sequence[Cascade]
    anchors: Mapping[int, Floats]
    """For each cascade that is still growing, by its number."""
    draw: _DrawExamples

    def empty(self) -> list[ClusterSums]:
        return [self.cascades[kind].empty_sums(anchors) for kind, anchors in self.anchors.items()]

    def add(self, total: list[ClusterSums], image: ImageRecord) -> list[ClusterSums]:
        for truth, smalls in self.draw(image):
            for sums, (kind, anchors) in zip(total, self.anchors.items(), strict=True):
                self.cascades[kind].learn(sums, anchors, truth, smalls[kind])
        return total

    def identity(self) -> list[Any]:
        earlier = [stage for cascade in self.cascades for stage in cascade.stages]
        arrays = [array for stage in earlier for array in (stage.anchors, stage.weights)]
        return ["upscale", vars(self.draw), list(self.anchors), *self.anchors.values(), *arrays]


@dataclass(frozen=True, eq=False)
class _MixtureFold(_SumsFold):
    sorter: Sorter
    draw: _DrawPatches

    def empty(self) -> list[ClusterSums]:
        return [self.sorter.empty_sums()]

    def add(self, total: list[ClusterSums], image: ImageRecord) -> list[ClusterSums]:
        self.sorter.learn(total[0], self.draw(image))
        return total

    def identity(self) -> list[Any]:
        return ["denoise", vars(self.draw), *vars(self.sorter).values()]
