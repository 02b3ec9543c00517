"""`--estimate`: time a job on samples, and predict with Arietta and Lawrence's model."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from patchspark.corpus.selection import Selection
from patchspark.options.estimate import EstimateOptions
from patchspark.result import Result
from patchspark.scan.pacing import steady_rate
from patchspark.scan.runner import Runner, megapixels

_SAMPLE_SECONDS = 8
_LEAST_SAMPLE_PER_WORKER = 3

Job = Callable[[Runner, Selection], object]
"""Does a verb's work on some images. Its passes over all of them are taken to grow with their
number, and all else that it does to take a fixed time."""


@dataclass(frozen=True)
class Estimate(Result):
    """A job over N `images` on M `cores` takes TS + TR + N * TM / M."""

    images: int
    cores: int
    sampled_images: int
    setup_seconds: float
    """TS: starting the engine, and warming up."""
    reduce_seconds: float
    """TR: merging, writing, and whatever else does not grow with the corpus."""
    map_seconds_per_image: float
    """TM, on one core."""
    wall_seconds: float
    core_hours: float
    """Of work: cores that wait during TS and TR are not counted."""


class _Trial(NamedTuple):
    images: int
    seconds_per_image: float
    warm_up_seconds: float
    other_seconds: float


def estimate_job(
    runner: Runner,
    job: Job,
    selection: Selection,
    target: EstimateOptions,
    *,
    repeats: float = 1,
    least_images: int = 1,
) -> Estimate:
    """Predict `repeats` runs of `job`, from the largest sample that takes some seconds."""
    setup, workers = time.time() - runner.started, runner.engine.workers
    count, order = target.for_images or len(selection), selection.shuffled(0)
    usual_pixels = megapixels(selection) * 1e6 / len(selection)

    def trial(size: int) -> _Trial:
        sample, timed = selection.take(order[: max(size, least_images)]), Runner(runner.engine)
        job(timed, sample)
        rate = warm_up = mapping = 0.0
        for weight, laps in ((each.weight, each.laps) for each in timed.passes if each.weight):
            rate += weight * steady_rate(laps)
            warm_up += max(laps[0].core_seconds - laps[0].pixels * steady_rate(laps), 0)
            mapping += sum(lap.core_seconds for lap in laps)
        busy = min(workers, len(sample))
        other = max(time.time() - timed.started - mapping / busy, 0)
        return _Trial(len(sample), rate * usual_pixels, warm_up / busy, other)

    # The first tasks start the workers. They may also compile, which the real job then need not.
    most = min(count, len(selection))
    first, found = trial(min(workers, most)), trial(min(workers * _LEAST_SAMPLE_PER_WORKER, most))
    setup += max(first.other_seconds - found.other_seconds, 0)
    while found.images < most:
        affordable = int(workers * _SAMPLE_SECONDS / max(found.seconds_per_image, 1e-4))
        if affordable < 2 * found.images:
            break
        found = trial(min(affordable, most))
    cores, each = target.for_cores or workers, found.seconds_per_image * repeats
    setup, reduce = setup + found.warm_up_seconds * repeats, found.other_seconds * repeats
    figures: dict = {
        "images": count,
        "cores": cores,
        "sampled_images": found.images,
        "setup_seconds": setup,
        "reduce_seconds": reduce,
        "map_seconds_per_image": each,
        "wall_seconds": setup + reduce + count * each / min(cores, count),
        "core_hours": count * each / 3600,
    }
    return Estimate(figures, **figures)
