"""`--estimate` for `upscale` and `denoise`: the time to learn, if any, and the time to restore."""

import time
from dataclasses import replace

from threadpoolctl import threadpool_limits

from patchspark.core.restore.jobs import Job, Worker
from patchspark.core.restore.prior import builtin_prior
from patchspark.core.restore.restorers import Restorer, unheeded
from patchspark.core.restore.run import checked_jobs
from patchspark.core.restore.source import PriorSource
from patchspark.engines.start import EngineLike
from patchspark.imaging.inputs import Failures, ImagesLike, list_inputs
from patchspark.options.estimate import EstimateOptions
from patchspark.scan.estimate import Estimate
from patchspark.scan.runner import start_runner

_SIDE = 720


def estimate_restoration(
    restorer: Restorer,
    source: PriorSource,
    images: ImagesLike,
    target: EstimateOptions,
    engine: EngineLike,
) -> Estimate:
    """With a corpus, `target` resizes the corpus; without one, the batch of inputs."""
    jobs = checked_jobs(list_inputs(images), [], restorer.factor or 1, Failures())
    with start_runner(engine, *source.shared) as runner, threadpool_limits(1):
        learning = source.estimate(runner, target)
        cores = target.for_cores or runner.engine.workers
        prior = builtin_prior(restorer.factor) if learning else source.get(runner, None)
        worker, largest = Worker(restorer, prior, True), max(jobs, key=lambda job: job.pixels)
        _seconds_per_pixel(worker, largest, 32)  # which compiles the kernels
        setup = time.time() - runner.started
        work = _seconds_per_pixel(worker, largest, _SIDE) * sum(job.pixels for job in jobs)
    if learning:
        figures = {name: getattr(learning, name) for name in learning.summary}
        figures["reduce_seconds"] += work / cores
    else:
        count = target.for_images or len(jobs)
        figures = {"images": count, "cores": cores, "sampled_images": 1, "setup_seconds": setup}
        figures |= {"reduce_seconds": 0.0, "map_seconds_per_image": work / len(jobs)}
        figures |= {"wall_seconds": setup, "core_hours": 0.0}
        work *= count / len(jobs)
    figures["wall_seconds"] += work / cores
    figures["core_hours"] += work / 3600
    return Estimate(figures, **figures)


def _seconds_per_pixel(worker: Worker, job: Job, side: int) -> float:
    crop = job.image.picture().colour[:side, :side]
    started = time.perf_counter()
    worker([replace(job, image=replace(job.image, origin=crop))], unheeded)
    return (time.perf_counter() - started) / (crop.shape[0] * crop.shape[1])
