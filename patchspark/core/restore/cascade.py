"""The upscaling prior: a cascade of stages, each a linear regression per anchor.

Anchored regression is from Timofte, De Smet and Van Gool, "A+" (ACCV 2014). Here every stage
looks at the previous one's output and predicts the detail that it still lacks.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from patchspark.core.restore.anchors import find_anchors, nearest_anchor
from patchspark.core.restore.planes import Floats
from patchspark.core.restore.resampling import Small
from patchspark.core.restore.sums import ClusterSums
from patchspark.core.restore.windows import as_rows, windows_for

WEIGHT_STEP = 1 / 64
"""Weights are rounded to 8-bit multiples of this, which costs nothing that can be measured."""

_RIDGE = 0.03
_KEYS_PER_ANCHOR = 60
_FLAT_WEIGHT = 0.02  # how likely a flat window is to be sampled, next to a sharp one


@dataclass(frozen=True, eq=False)
class Stage:
    """Anchors shaped (anchors, key), and their regressions shaped (anchors, feature, feature)."""

    anchors: Floats
    weights: Floats

    @cached_property
    def rows(self) -> Floats:
        return as_rows(self.weights)

    def __reduce__(self) -> tuple[type, tuple[Floats, Floats]]:
        return Stage, (self.anchors, self.weights)


@dataclass(frozen=True, eq=False)
class Cascade:
    """Enlarges luma planes by one factor. It grows a stage for each scan of the corpus."""

    factor: int
    stages: tuple[Stage, ...] = ()

    def enlarge(self, small: Small) -> Floats:
        """Return a plane `factor` times as high and as wide."""
        estimate = small.enlarged(self.factor)
        for stage in self.stages:
            estimate = self.improve(estimate, small, stage)
        return estimate

    def improve(self, estimate: Floats, small: Small, stage: Stage) -> Floats:
        """Apply one stage."""
        windows = windows_for(self.factor)
        described = windows.describe(estimate, small.step)
        labels = nearest_anchor(described.keys, stage.anchors)
        detail = windows.predict(described, labels, stage.rows, estimate.shape)
        return small.back_project(estimate + detail).clip(0, 1)

    def next_anchors(
        self, attempts: Iterable[tuple[Floats, Small]], count: int, rng: np.random.Generator
    ) -> Floats:
        """Place the next stage's anchors, at most `count`, on a sample of this one's estimates."""
        describe = windows_for(self.factor).describe
        keys = np.concatenate([describe(plane, small.step).keys for plane, small in attempts])
        weights = np.einsum("ij,ij->i", keys, keys).astype(np.float64) + _FLAT_WEIGHT
        size = min(len(keys), count * _KEYS_PER_ANCHOR)
        # The first to arrive in a race is a weighted sample without replacement.
        chosen = np.argpartition(rng.exponential(size=len(keys)) / weights, size - 1)[:size]
        return find_anchors(
            keys[rng.permutation(np.sort(chosen))], min(count, 1 + size // _KEYS_PER_ANCHOR)
        )

    def empty_sums(self, anchors: Floats) -> ClusterSums:
        """Return the normal equations of no examples."""
        features = windows_for(self.factor).feature_count
        return ClusterSums(len(anchors), features, 2 * features)

    def learn(self, sums: ClusterSums, anchors: Floats, truth: Floats, small: Small) -> None:
        """Add what this cascade gets wrong about one sharp plane to the next stage's sums."""
        windows = windows_for(self.factor)
        estimate = self.enlarge(small)
        described = windows.describe(estimate, small.step)
        targets = windows.targets(truth - estimate, described.poses)
        sums.add(nearest_anchor(described.keys, anchors), described.features, targets)

    def extended(self, anchors: Floats, sums: ClusterSums) -> Self:
        """Solve the next stage and return the cascade that ends with it."""
        gram, cross = np.split(sums.products(), 2, axis=2)
        ridge = _RIDGE * np.eye(gram.shape[1])
        # An anchor with few examples leans on the regression over all of them.
        pooled = np.linalg.solve(gram.sum(axis=0) + ridge, cross.sum(axis=0))
        weights = np.linalg.solve(gram + ridge, cross + _RIDGE * pooled)
        weights = np.rint(weights / WEIGHT_STEP).clip(-127, 127) * WEIGHT_STEP
        return replace(self, stages=(*self.stages, Stage(anchors, weights.astype(np.float32))))


@dataclass(frozen=True, eq=False)
class Upscaler:
    """Cascades for clean files and for JPEGs. Without the second, the built-in one serves."""

    clean: Cascade
    compressed: Cascade | None = None
