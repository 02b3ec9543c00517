"""Measures a freshly trained model's errors on held-out images, to size its intervals."""

import math
from dataclasses import dataclass, replace

from patchspark.core.aspect import views
from patchspark.core.aspect.group import torch_threads
from patchspark.core.aspect.model import Model
from patchspark.core.aspect.networks.base import Estimate
from patchspark.core.aspect.posterior import Calibration, fit_gain
from patchspark.corpus.reader import ImageRecord
from patchspark.corpus.selection import Selection
from patchspark.engines.base import Engine
from patchspark.scan.fold import map_corpus

_MOST_IMAGES = 500
"""These already pin the coverage to about one point in a hundred."""


def calibrate(engine: Engine, model: Model, held_out: Selection, seed: int) -> Calibration:
    sample = held_out.shuffled(seed)[:_MOST_IMAGES]
    model.prepare()
    with torch_threads(1):
        found = map_corpus(engine, _Estimates(model, seed), held_out, "Calibrating", numbers=sample)
    pairs = [pair for number in sorted(found) for pair in found[number]]
    scores = [abs(estimate.log_ratio - truth) / estimate.spread for truth, estimate in pairs]
    gain = fit_gain([truth for truth, _ in pairs], [estimate.log_ratio for _, estimate in pairs])
    return replace(Calibration.fit(scores), gain=gain)


@dataclass(frozen=True)
class _Estimates:
    model: Model
    seed: int

    def __call__(self, image: ImageRecord) -> list[tuple[float, Estimate]]:
        """The true log ratio of each view, and the network's answer."""
        network = self.model.network
        photo = views.working_copy(image.pixels())
        shown = network.calibration_views(photo, views.random_for(image.image_id, self.seed))
        return [(math.log(view.ratio), network.estimate(view.square)) for view in shown]
