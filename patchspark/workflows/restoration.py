"""What `upscale` and `denoise` share: check the inputs, get a prior, restore, and publish."""

import io
import posixpath
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image
from threadpoolctl import threadpool_limits

from patchspark.engines.start import EngineLike
from patchspark.engines.threads import ThreadsEngine
from patchspark.errors import InputError
from patchspark.imaging.decode import Picture
from patchspark.imaging.encode import encode
from patchspark.imaging.inputs import ImagesLike, InputImage, input_files, list_inputs, output_names
from patchspark.options.engine import EngineOptions
from patchspark.progress import Advance, track
from patchspark.reports.page import REPORT_FILE
from patchspark.reports.restore import PICTURED, Comparison, compare, restoration_report
from patchspark.restore.prior import Prior
from patchspark.restore.restorers import Restored, interpolate_picture
from patchspark.restore.results import Restoration, RestoredImage
from patchspark.restore.scores import score
from patchspark.storage.location import PathLike
from patchspark.storage.output import RUN_FILE, Output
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
    truths = [] if truth is None else _matching_truths(inputs, list_inputs(truth))
    folder = None
    if output is not None:
        protected = [*input_files([*inputs, *truths]), *source.files]
        folder = Output(output, overwrite=overwrite, inputs=protected)
    jobs = _checked_jobs(inputs, truths, restorer.factor or 1, folder)
    names = [REPORT_FILE, RUN_FILE, *(job.name for job in jobs)]
    results = [folder.folder, *(folder.folder / name for name in names)] if folder else []
    source.check_target(results, overwrite)

    learning = time.perf_counter()
    prior = source.get(engine, folder)
    source.save(prior)
    restoring = time.perf_counter()
    cores = (engine if isinstance(engine, EngineOptions) else EngineOptions()).cores
    done = _run_jobs(_Worker(restorer, prior, folder), jobs, cores)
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


def _matching_truths(inputs: list[InputImage], truths: list[InputImage]) -> list[InputImage]:
    """Pair files by name, whatever their extensions; and arrays or a lone image by position."""
    named_files = input_files(inputs) and input_files(truths)
    if len(inputs) == len(truths) and (len(inputs) == 1 or not named_files):
        return truths
    by_stem = defaultdict(list)
    for truth in truths:
        by_stem[posixpath.splitext(truth.relative)[0]].append(truth)
    matched = []
    for image in inputs:
        named = by_stem[posixpath.splitext(image.relative)[0]]
        found = [truth for truth in named if truth.relative == image.relative] or named
        if len(found) != 1:
            raise InputError(
                f"--truth has {len(found)} images named like {image.relative}: it needs exactly one"
            )
        matched += found
    return matched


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
            _check_truth(truths[number], height, width, factor)
        if folder:
            folder.file(name)
        jobs.append(_Job(number, image, truths[number] if truths else None, name, height * width))
    return jobs


def _check_truth(truth: InputImage, height: int, width: int, factor: int) -> None:
    """A truth may have the few spare rows and columns that shrinking by `factor` dropped."""
    true_height, true_width = truth.picture().colour.shape[:2]
    if not (0 <= true_height - height < factor and 0 <= true_width - width < factor):
        raise InputError(
            f"the truth {truth.label} is {true_width}x{true_height},"
            f" but the result will be {width}x{height}: give a truth of that size"
        )


_Done = tuple[RestoredImage, Comparison | None]


@dataclass(frozen=True)
class _Worker:
    restorer: Restorer
    prior: Prior
    folder: Output | None
    cores: int = 1

    def __call__(self, job: _Job, advance: Advance) -> _Done:
        given, factor = job.image.picture(), self.restorer.factor
        restored = self.restorer.restore(self.prior, given, self.cores, advance)
        after, pixels = restored.picture, _samples(restored.picture, job.image)
        height, width = pixels.shape[:2]
        image = RestoredImage(job.image.label, height, width, pixels=pixels, noise=restored.noise)
        if self.folder:
            self.folder.file(job.name).write_bytes(_png(pixels))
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


def _png(samples: np.ndarray) -> bytes:
    if samples.dtype != np.uint16 or samples.ndim != 2:
        return encode(samples)
    buffer = io.BytesIO()
    Image.fromarray(samples).save(buffer, "PNG")
    return buffer.getvalue()
