"""What `upscale` and `denoise` share: check the inputs, get a prior, restore, and publish."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from threadpoolctl import threadpool_limits

from patchspark.core.restore.prior import Prior
from patchspark.core.restore.restorers import Restored, interpolate_picture
from patchspark.core.restore.results import Restoration, RestoredImage
from patchspark.core.restore.scores import score
from patchspark.core.restore.truths import check_truth, matching_truths
from patchspark.engines.start import EngineLike, local_cores
from patchspark.engines.threads import ThreadsEngine
from patchspark.errors import InputError
from patchspark.imaging.decode import Picture
from patchspark.imaging.encode import encode_deep
from patchspark.imaging.inputs import ImagesLike, InputImage, input_files, list_inputs, output_names
from patchspark.progress import Advance, track
from patchspark.reports.page import REPORT_FILE
from patchspark.reports.restore import PICTURED, Comparison, compare, restoration_report
from patchspark.storage.location import PathLike
from patchspark.storage.output import RUN_FILE, Output, claim_output
from patchspark.workflows.prior_source import PriorSource

MAX_RESULT_PIXELS = 1_000_000_000
_SMALL_PIXELS = 2_000_000


@dataclass(frozen=True)
class Restorer:
    """One verb's part of the work. `factor` is None when the size stays as it is."""

    verb: str
    factor: int | None
    restore: Callable[[Prior, Picture, int, Advance], Restored]


@dataclass(frozen=True, eq=False)
class _Job:
    number: int
    image: InputImage
    truth: InputImage | None
    name: str
    pixels: int


def restore_images(
    restorer: Restorer,
    source: PriorSource,
    images: ImagesLike,
    truth: ImagesLike | None,
    output: PathLike | None,
    overwrite: bool,
    engine: EngineLike,
) -> Restoration:
    started = time.perf_counter()
    inputs = list_inputs(images)
    truths = [] if truth is None else matching_truths(inputs, list_inputs(truth))
    folder = claim_output(output, overwrite, [*input_files([*inputs, *truths]), *source.files])
    jobs = _checked_jobs(inputs, truths, restorer.factor or 1, folder)
    names = [REPORT_FILE, RUN_FILE, *(job.name for job in jobs)]
    results = [folder.folder, *(folder.folder / name for name in names)] if folder else []
    source.check_target(results, overwrite)

    learning = time.perf_counter()
    prior = source.get(engine, folder)
    source.save(prior)
    restoring = time.perf_counter()
    done = _run_jobs(_Worker(restorer, prior, folder), jobs, local_cores(engine))
    finished = time.perf_counter()

    seconds = {
        "prior": restoring - learning,
        "restore": finished - restoring,
        "total": finished - started,
    }
    result = Restoration([image for image, _ in done], prior, seconds)
    if folder:
        comparisons = [comparison for _, comparison in done if comparison]
        folder.file(REPORT_FILE).write_bytes(
            restoration_report(result, comparisons, restorer.factor)
        )
        folder.finish(restorer.verb, {"summary": result.summary})
    return result


def _checked_jobs(
    inputs: list[InputImage], truths: list[InputImage], factor: int, folder: Output | None
) -> list[_Job]:
    """Decode everything once, so that a bad file is named before any learning starts."""
    jobs = []
    for number, (image, name) in enumerate(zip(inputs, output_names(inputs, ".png"), strict=True)):
        height, width = (side * factor for side in image.picture().colour.shape[:2])
        if height * width > MAX_RESULT_PIXELS:
            raise InputError(
                f"{image.label} would become {width}x{height}, past the limit of"
                f" {MAX_RESULT_PIXELS // 10**6:,} megapixels: crop it, or use a smaller --factor"
            )
        if truths:
            check_truth(truths[number], height, width, factor)
        if folder:
            folder.file(name)
        jobs.append(_Job(number, image, truths[number] if truths else None, name, height * width))
    return jobs


_Done = tuple[RestoredImage, Comparison | None]


@dataclass(frozen=True)
class _Worker:
    restorer: Restorer
    prior: Prior
    folder: Output | None
    cores: int = 1

    def __call__(self, job: _Job, advance: Advance) -> _Done:
        given, factor = job.image.picture(), self.restorer.factor
        try:
            restored = self.restorer.restore(self.prior, given, self.cores, advance)
        except InputError as error:
            raise InputError(f"cannot {self.restorer.verb} {job.image.label}: {error}") from None
        after, pixels = restored.picture, _samples(restored.picture, job.image)
        height, width = pixels.shape[:2]
        image = RestoredImage(job.image.label, height, width, pixels=pixels, noise=restored.noise)
        if self.folder:
            self.folder.file(job.name).write_bytes(encode_deep(pixels))
            image = replace(image, file=str(self.folder.folder / job.name), pixels=None)
        pictured = self.folder is not None and job.number < PICTURED
        if not (job.truth or pictured):
            return image, None
        before = interpolate_picture(given, factor) if factor else given
        truth = job.truth.picture() if job.truth else None
        if truth:
            image = replace(
                image, score=score(truth, after, factor), baseline=score(truth, before, factor)
            )
        return image, compare(image, before, after, truth) if pictured else None


def _run_jobs(worker: _Worker, jobs: list[_Job], cores: int) -> list[_Done]:
    """Small images get a core each; a large one gets them all, for its tiles."""
    small = [job for job in jobs if job.pixels <= _SMALL_PIXELS] if len(jobs) >= cores else []
    megapixels = sum(job.pixels for job in jobs) / (worker.restorer.factor or 1) ** 2 / 1e6
    with threadpool_limits(1), track("Restoring", megapixels, "MP") as advance:
        done = dict(zip(small, ThreadsEngine(cores).map(worker, small, advance), strict=True))
        return [done.get(job) or replace(worker, cores=cores)(job, advance) for job in jobs]


def _samples(picture: Picture, image: InputImage) -> np.ndarray:
    """One array, shaped as the input's was: alpha last, and no channel axis for plain grey."""
    if picture.alpha is not None:
        return np.dstack([picture.colour, picture.alpha])
    had_axis = isinstance(image.origin, np.ndarray) and image.origin.ndim == 3
    return picture.colour if had_axis or picture.colour.shape[2] == 3 else picture.colour[..., 0]
