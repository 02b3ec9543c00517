"""The upscaling prior: a cascade of stages, each a linear regression per anchor.

Anchored regression is from Timofte, De Smet and Van Gool, "A+" (ACCV 2014). Here every stage
looks at the previous one's output and predicts the detail that it still lacks.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from patchspark.core.restore.anchors import find_anchors, nearest_anchor
from patchspark.core.restore.planes import Floats, Indices
from patchspark.core.restore.resampling import back_project, consistent_enlargement, resize
from patchspark.core.restore.sums import ClusterSums
from patchspark.core.restore.windows import windows_for
from patchspark.jit import allocating_kernel

_RIDGE = 0.03
_KEYS_PER_ANCHOR = 60
_FLAT_WEIGHT = 0.02  # how likely a flat window is to be sampled, next to a sharp one
# Rounding three 8-bit channels disturbs luma as much as rounding it to this many levels.
_LUMA_LEVELS = 380


@dataclass(frozen=True, eq=False)
class Stage:
    """Anchors shaped (anchors, key), and their regressions shaped (anchors, feature, feature)."""

    anchors: Floats
    weights: Floats


@dataclass(frozen=True, eq=False)
class Cascade:
    """Enlarges luma planes by one factor. It grows a stage for each scan of the corpus."""

    factor: int
    stages: tuple[Stage, ...] = ()

    def enlarge(self, small: Floats) -> Floats:
        """Return a plane `factor` times as high and as wide."""
        windows = windows_for(self.factor)
        estimate = consistent_enlargement(small, self.factor)
        for stage in self.stages:
            described = windows.describe(estimate)
            labels = nearest_anchor(described.keys, stage.anchors)
            targets = _regress(described.features, labels, stage.weights)
            detail = windows.blend(targets, described.poses, estimate.shape)
            estimate = back_project(estimate + detail, small).clip(0, 1)
        return estimate

    def next_anchors(
        self, truths: Iterable[Floats], count: int, rng: np.random.Generator
    ) -> Floats:
        """Place the next stage's anchors, at most `count`, on a sample of sharp planes."""
        windows = windows_for(self.factor)
        keys = np.concatenate([windows.describe(self._attempt(truth)).keys for truth in truths])
        weights = np.square(keys).sum(axis=1, dtype=np.float64) + _FLAT_WEIGHT
        size = min(len(keys), count * _KEYS_PER_ANCHOR)
        chosen = rng.choice(len(keys), size, replace=False, p=weights / weights.sum())
        return find_anchors(keys[chosen], min(count, 1 + size // _KEYS_PER_ANCHOR))

    def empty_sums(self, anchors: Floats) -> ClusterSums:
        """Return the normal equations of no examples."""
        features = windows_for(self.factor).feature_count
        return ClusterSums(len(anchors), features, 2 * features)

    def learn(self, sums: ClusterSums, anchors: Floats, truth: Floats) -> None:
        """Add what this cascade gets wrong about one sharp plane to the next stage's sums."""
        windows = windows_for(self.factor)
        estimate = self._attempt(truth)
        detail = truth[: estimate.shape[0], : estimate.shape[1]] - estimate
        described = windows.describe(estimate)
        rows = np.hstack([described.features, windows.targets(detail, described.poses)])
        sums.add(rows, nearest_anchor(described.keys, anchors))

    def extended(self, anchors: Floats, sums: ClusterSums) -> Self:
        """Solve the next stage and return the cascade that ends with it."""
        gram, cross = np.split(sums.products(), 2, axis=2)
        ridge = _RIDGE * np.eye(gram.shape[1])
        # An anchor with few examples leans on the regression over all of them.
        pooled = np.linalg.solve(gram.sum(axis=0) + ridge, cross.sum(axis=0))
        weights = np.linalg.solve(gram + ridge, cross + _RIDGE * pooled)
        return replace(self, stages=(*self.stages, Stage(anchors, weights.astype(np.float32))))

    def _attempt(self, truth: Floats) -> Floats:
        """Shrink a sharp plane as an 8-bit file would hold it, then enlarge it again."""
        height, width = truth.shape[0] // self.factor, truth.shape[1] // self.factor
        small = resize(truth[: height * self.factor, : width * self.factor], height, width)
        return self.enlarge(np.rint(small.clip(0, 1) * _LUMA_LEVELS) / _LUMA_LEVELS)


@allocating_kernel
def _regress(features: Floats, labels: Indices, weights: Floats) -> Floats:
    targets = np.zeros((len(features), weights.shape[2]), np.float32)
    for row in np.argsort(labels):  # by anchor, so that its weights stay in the cache
        matrix, target = weights[labels[row]], targets[row]
        for feature in range(features.shape[1]):
            value = features[row, feature]
            for place in range(len(target)):
                target[place] += value * matrix[feature, place]
    return targets
