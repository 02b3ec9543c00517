"""What `upscale` and `denoise` share: check the inputs, get a prior, restore, and publish."""

import logging
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from threadpoolctl import threadpool_limits

from patchspark.core.restore.batch import KeptResults, run_batch
from patchspark.core.restore.jobs import Job, Worker
from patchspark.core.restore.previews import Preview
from patchspark.core.restore.restorers import Restorer
from patchspark.core.restore.results import Restoration, RestoredImage, mean_scores
from patchspark.core.restore.source import PriorSource
from patchspark.core.restore.trial import against_builtin
from patchspark.core.restore.truths import check_truth, matching_truths
from patchspark.engines.start import EngineLike, local_cores
from patchspark.errors import InputError
from patchspark.imaging.inputs import (
    Failures,
    ImagesLike,
    InputImage,
    input_files,
    list_inputs,
    output_names,
)
from patchspark.scan.runner import start_runner
from patchspark.storage.location import PathLike
from patchspark.storage.output import REPORT_FILE, RUN_FILE, claim_output

logger = logging.getLogger(__name__)

MAX_RESULT_PIXELS = 1_000_000_000

Report = Callable[[dict[str, Any], list[tuple[RestoredImage, Preview]], int | None], bytes]
"""Draws the page, from the summary, the images that it shows, and the factor."""


def restore_images(
    restorer: Restorer,
    source: PriorSource,
    report: Report,
    images: ImagesLike,
    truth: ImagesLike | None,
    output: PathLike | None,
    overwrite: bool,
    engine: EngineLike,
) -> Restoration:
    started, failures = time.perf_counter(), Failures()
    inputs = list_inputs(images)
    truths = [] if truth is None else list_inputs(truth)
    folder = claim_output(output, overwrite, [*input_files([*inputs, *truths]), *source.files])
    jobs = checked_jobs(inputs, truths, restorer.factor or 1, failures)
    names = [REPORT_FILE, RUN_FILE, *(job.name for job in jobs)]
    results = [folder.folder, *(folder.folder / name for name in names)] if folder else []
    source.check_target(results, overwrite)
    if folder:
        for job in jobs:
            folder.file(job.name)  # which refuses to replace an input

    learning = time.perf_counter()
    # The driver solves many small systems, which several BLAS threads only slow down.
    with start_runner(engine, *source.shared, output=folder) as runner, threadpool_limits(1):
        prior = source.get(runner, folder)
        source.save(prior)
        restoring = time.perf_counter()
        worker = Worker(restorer, prior, encodes=folder is not None)
        kept = KeptResults(folder, worker, jobs) if folder else None
        done, resumed = run_batch(runner.engine, worker, jobs, kept, local_cores(engine))
        finished, trial = time.perf_counter(), None
        if source.shared:
            tried = [job.truth or job.image for job in jobs]
            trial = against_builtin(prior, restorer.factor, tried, are_clean=bool(truths))

    restored = [each.image for each in done]
    if folder:
        files = (str(folder.folder / job.name) for job in jobs)
        restored = [replace(image, file=file) for image, file in zip(restored, files, strict=True)]
    for image in restored:
        if image.notice:
            logger.warning(f"{image.image}: {image.notice}.")
    seconds = {
        "prior": restoring - learning,
        "restore": finished - restoring,
        "total": time.perf_counter() - started,
    }
    clean = sum(image.noise_kind == "none" for image in restored)
    summary = {
        "images": [image.summary for image in restored],
        **({} if restorer.factor else {"unchanged": clean}),
        **failures.summary,
        **mean_scores(restored),
        "prior": dict(prior.origin),
        **({"against_builtin": trial} if source.shared else {}),
        **runner.summary,
        "results_resumed": resumed,
        "seconds": seconds,
    }
    shown = [(each.image, each.preview) for each in done if each.preview]
    page = partial(report, summary, shown, restorer.factor)
    if folder and kept:
        folder.add_report(summary, page)
        for job in jobs:
            kept.stage(job)
        folder.finish(restorer.verb, {"summary": summary})
    return Restoration(summary, restored, prior, seconds, page=page)


def checked_jobs(
    inputs: list[InputImage], truths: list[InputImage], factor: int, failures: Failures
) -> list[Job]:
    """Decode everything once, so that a bad file is named before any learning starts."""

    def size_of(image: InputImage) -> tuple[int, int]:
        height, width = (side * factor for side in image.picture().colour.shape[:2])
        if height * width > MAX_RESULT_PIXELS:
            raise InputError(
                f"{image.label} would become {width}x{height}, past the limit of"
                f" {MAX_RESULT_PIXELS // 10**6:,} megapixels: crop it, or use a smaller --factor"
            )
        return height, width

    # Names are given among all inputs, so that mending a bad file renames no other's result.
    names = dict(zip(inputs, output_names(inputs, ".png"), strict=True))
    sizes = dict(failures.readable(inputs, size_of))
    paired = matching_truths(inputs, list(sizes), truths) if truths else [None] * len(sizes)
    jobs = []
    for number, ((image, size), truth) in enumerate(zip(sizes.items(), paired, strict=True)):
        if truth:
            check_truth(truth, *size, factor)
        jobs.append(Job(number, image, truth, names[image], size[0] * size[1] // factor**2))
    return jobs
