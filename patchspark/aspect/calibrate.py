"""Measures a freshly trained model's errors on held-out images, to size its intervals."""

import math
from dataclasses import dataclass

from patchspark.aspect import views
from patchspark.aspect.group import torch_threads
from patchspark.aspect.model import Model
from patchspark.aspect.posterior import Calibration
from patchspark.corpus.reader import ImageRecord
from patchspark.corpus.selection import Selection
from patchspark.engines.base import Engine
from patchspark.engines.fold import map_corpus

_MOST_IMAGES = 500
"""These already pin the coverage to about one point in a hundred."""


def calibrate(engine: Engine, model: Model, held_out: Selection, seed: int) -> Calibration:
    sample = held_out.shuffled(seed)[:_MOST_IMAGES]
    model.prepare()
    with torch_threads(1):
        scores = map_corpus(engine, _Scores(model, seed), held_out, "Calibrating", numbers=sample)
    return Calibration.fit([score for image in scores.values() for score in image])


@dataclass(frozen=True)
class _Scores:
    model: Model
    seed: int

    def __call__(self, image: ImageRecord) -> list[float]:
        network = self.model.network
        photo = views.working_copy(image.pixels())
        scores = []
        for view in network.calibration_views(photo, views.random_for(image.image_id, self.seed)):
            log_ratio, spread = network.estimate(view.square)
            scores.append(abs(log_ratio - math.log(view.ratio)) / spread)
        return scores
