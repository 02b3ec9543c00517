"""Measures a freshly trained model's errors on held-out images, to size its intervals."""

import math
from dataclasses import dataclass, replace

from patchspark.core.aspect import views
from patchspark.core.aspect.group import torch_threads
from patchspark.core.aspect.model import Model
from patchspark.core.aspect.networks.base import RatioEstimate
from patchspark.core.aspect.posterior import Calibration, fit_camera_share, fit_gain
from patchspark.corpus.reader import ImageRecord
from patchspark.corpus.selection import Selection
from patchspark.scan.runner import Runner

_MOST_IMAGES = 1000
"""These pin the coverage to about one point in a hundred."""


def calibrate(runner: Runner, model: Model, held_out: Selection, seed: int) -> Calibration:
    sample = held_out.shuffled(seed)[:_MOST_IMAGES]
    model.prepare()
    with torch_threads(1):
        found = runner.map(_Estimates(model, seed), held_out, "Calibrating", numbers=sample)
    by_image = [found[number] for number in sorted(found)]
    pairs = [pair for shown in by_image for pair in shown]
    scores = [abs(estimate.log_ratio - truth) / estimate.spread for truth, estimate in pairs]
    gain = fit_gain([truth for truth, _ in pairs], [estimate.log_ratio for _, estimate in pairs])
    calibration = replace(Calibration.fit(scores), gain=gain)
    wholes = [shown[0] for shown in by_image]
    readings = [calibration.reading(*estimate) for _, estimate in wholes]
    share = fit_camera_share([truth for truth, _ in wholes], readings)
    return replace(calibration, camera_share=share)


@dataclass(frozen=True)
class _Estimates:
    model: Model
    seed: int

    def __call__(self, image: ImageRecord) -> list[tuple[float, RatioEstimate]]:
        """The true log ratio of each view, and the network's answer."""
        network = self.model.network
        photo = views.working_copy(image.pixels())
        shown = network.calibration_views(photo, views.random_for(image.image_id, self.seed))
        return [(math.log(view.ratio), network.estimate(view.square)) for view in shown]
