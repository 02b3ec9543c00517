"""Learning a prior: a bounded sample places the clusters, and a fold sums the corpus into them."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from patchspark.core.restore.cascade import Cascade
from patchspark.core.restore.examples import SMALLEST_SIDE, generator_for, views
from patchspark.core.restore.mixture import Mixture, Sorter, draw_patches
from patchspark.core.restore.planes import Floats
from patchspark.core.restore.resampling import luma
from patchspark.core.restore.sums import ClusterSums
from patchspark.corpus.reader import ImageRecord
from patchspark.corpus.selection import Selection
from patchspark.engines.base import Engine
from patchspark.errors import InputError
from patchspark.options.restore import DenoiseOptions, UpscaleOptions
from patchspark.scan.fold import fold_corpus, map_corpus

_UPSCALE_SCALES = (0.6, 0.65, 0.7, 0.75, 0.8, 0.85)
_DENOISE_SCALES = (0.7, 1.0)  # photos to be denoised have often been compressed themselves
_ANCHOR_PHOTOS = 48
_EXAMPLES_PER_ANCHOR = 1750  # with fewer, the regressions of a small corpus overfit
_BLANK = 0.5 / 255  # a plane that varies less than this shows nothing
_MIXTURE_PHOTOS = 200
_MIXTURE_SAMPLE = 100_000
_PATCHES_PER_PHOTO = 8192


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


def learn_cascade(
    engine: Engine, photos: Selection, seed: int, *, factor: int, options: UpscaleOptions
) -> Cascade:
    """Learn an upscaling prior, with one scan of the photos for each stage."""
    numbers = photos.shuffled(seed)[:_ANCHOR_PHOTOS]
    sample = map_corpus(engine, _DrawPlanes(seed), photos, "Sampling", numbers=numbers)
    planes = [plane for number in numbers for plane in sample[number]]
    if not any(np.ptp(plane) > _BLANK for plane in planes):
        raise _blank(photos)
    cascade, rng = Cascade(factor), np.random.default_rng(seed)
    examples = sum(plane.size for plane in planes) / factor**2 * len(photos) / len(numbers)
    count = min(options.anchors, math.ceil(examples / _EXAMPLES_PER_ANCHOR))
    for stage in range(1, options.stages + 1):
        anchors = cascade.next_anchors(planes, count, rng)
        fold = _StageFold(cascade, anchors, seed)
        sums = fold.run(engine, photos, f"Learning stage {stage} of {options.stages}")
        cascade = cascade.extended(anchors, sums)
    return cascade


def learn_mixture(
    engine: Engine, photos: Selection, seed: int, *, options: DenoiseOptions
) -> Mixture:
    """Learn a denoising prior, with one scan of the photos."""
    numbers = photos.shuffled(seed)[:_MIXTURE_PHOTOS]
    draw = _DrawPatches(seed, scan=0, count=_MIXTURE_SAMPLE // len(numbers))
    sample = map_corpus(engine, draw, photos, "Sampling", numbers=numbers)
    patches = np.concatenate([sample.pop(number) for number in numbers])
    sorter = Mixture.from_sample(patches, options.components).sorter()
    fold = _MixtureFold(sorter, replace(draw, scan=1, count=max(draw.count, _PATCHES_PER_PHOTO)))
    mixture = Mixture.from_sums(fold.run(engine, photos, "Learning"))
    if not mixture.covariances.any():
        raise _blank(photos)
    return mixture


def _blank(photos: Selection) -> InputError:
    return InputError(f"the images of {photos.corpus} are blank: ingest photos to learn from")


@dataclass(frozen=True)
class _DrawPlanes:
    seed: int
    scan: int = 0

    def __call__(self, image: ImageRecord) -> list[Floats]:
        rng = generator_for(image, self.seed, self.scan)
        return [luma(view) for view in views(image, _UPSCALE_SCALES, rng)]


@dataclass(frozen=True)
class _DrawPatches:
    seed: int
    scan: int
    count: int

    def __call__(self, image: ImageRecord) -> Floats:
        rng = generator_for(image, self.seed, self.scan)
        shown = views(image, _DENOISE_SCALES, rng)
        return np.concatenate([draw_patches(view, self.count // len(shown), rng) for view in shown])


class _SumsFold(ABC):
    @abstractmethod
    def empty(self) -> ClusterSums: ...

    @abstractmethod
    def add(self, accumulator: ClusterSums, image: ImageRecord) -> ClusterSums: ...

    def merge(self, first: ClusterSums, second: ClusterSums) -> ClusterSums:
        return first.merge(second)

    def run(self, engine: Engine, photos: Selection, label: str) -> ClusterSums:
        # The sums are tens of megabytes, so each worker sends just one.
        return fold_corpus(engine, self, photos, label, parts_per_worker=1)


@dataclass(frozen=True, eq=False)
class _StageFold(_SumsFold):
    cascade: Cascade
    anchors: Floats
    seed: int

    def empty(self) -> ClusterSums:
        return self.cascade.empty_sums(self.anchors)

    def add(self, accumulator: ClusterSums, image: ImageRecord) -> ClusterSums:
        # Fresh views, so that a stage sees the errors that earlier ones make on unseen pixels.
        for plane in _DrawPlanes(self.seed, scan=len(self.cascade.stages) + 1)(image):
            self.cascade.learn(accumulator, self.anchors, plane)
        return accumulator


@dataclass(frozen=True, eq=False)
class _MixtureFold(_SumsFold):
    sorter: Sorter
    draw: _DrawPatches

    def empty(self) -> ClusterSums:
        return self.sorter.empty_sums()

    def add(self, accumulator: ClusterSums, image: ImageRecord) -> ClusterSums:
        self.sorter.learn(accumulator, self.draw(image))
        return accumulator
