"""`study`: how the quality of a reconstruction grows with the corpus, at each patch size."""

import logging
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from patchspark.core.audit.queries import QuerySet
from patchspark.core.audit.trace import trace
from patchspark.core.reconstruct.mosaic import covering_corners, matched_bands
from patchspark.core.search.fold import SearchFold
from patchspark.core.search.queries import QueryImage, patch_total, read_queries
from patchspark.core.search.space import Space
from patchspark.core.study.caveats import fit_caveats
from patchspark.core.study.copies import Copy, find_copies
from patchspark.core.study.fitting import Curve, Measurement, checked_fit
from patchspark.core.study.model import StudyModel
from patchspark.core.study.model_file import MODEL_FILE, model_bytes
from patchspark.core.study.run import StudyRun
from patchspark.core.study.tiers import Rebuilder, tier_sizes, tiers_up_to
from patchspark.corpus.selection import Selection
from patchspark.corpus.table import select
from patchspark.engines.start import EngineLike
from patchspark.errors import InputError
from patchspark.imaging.inputs import Failures, ImagesLike, InputImage, input_files, list_inputs
from patchspark.options.audit import AuditOptions
from patchspark.options.estimate import EstimateOptions
from patchspark.options.search import SearchOptions
from patchspark.options.study import StudyOptions
from patchspark.options.subset import Subset
from patchspark.progress import some_names
from patchspark.reports.study import Gallery, study_report
from patchspark.result import Result
from patchspark.scan.estimate import Estimate, estimate_job
from patchspark.scan.runner import Runner, start_runner
from patchspark.storage.location import PathLike
from patchspark.storage.output import claim_output
from patchspark.storage.tables import csv_bytes

logger = logging.getLogger(__name__)

MEASUREMENTS_FILE = "measurements.csv"
_LEAST_SCORE = 0.8
"""Of a traced region. One that scores less is too small to move a query's SSIM."""


@dataclass(frozen=True)
class Study(Result):
    model: StudyModel = field(repr=False)
    """For `predict`."""
    measurements: list[Measurement] = field(repr=False)


def study(
    queries: ImagesLike,
    *,
    corpus: PathLike,
    output: PathLike | None = None,
    overwrite: bool = False,
    plan: StudyOptions = StudyOptions(),
    options: SearchOptions = SearchOptions(),
    subset: Subset = Subset(),
    engine: EngineLike = None,
) -> Study:
    """Rebuild each query from nested random subsets, and fit the quality law to the scores.

    A tier of N images gives what `reconstruct` gives with `images=N` and the same seed, once the
    queries' near-copies are taken out of the corpus.

    >>> result = patchspark.study("cat.jpg", corpus="corpus", patch_size=8, tiers=[1, 3, 6])
    >>> [row.images for row in result.measurements]
    [1, 3, 6]
    """
    started = time.time()
    inputs = list_inputs(queries)
    folder = claim_output(output, overwrite, input_files(inputs))
    selection, keep_copies = select(corpus, subset), plan.include_self or options.include_self
    failures = Failures()
    sized = _queries_by_size(inputs, plan, options, failures)
    inputs = [image.input for image in sized[-1][1]]
    finest, coarsest = sized[0][0], sized[-1][0]
    tier_sizes(Space(selection, coarsest), plan.tiers, subset.seed)
    with start_runner(engine, selection.corpus, output=folder) as runner:
        copies = [] if keep_copies else _near_copies(runner, Space(selection, finest), inputs)
        others = selection.take(np.setdiff1d(range(len(selection)), [c.number for c in copies]))
        tiers = _tiers_without_copies(Space(others, coarsest), plan, subset, selection)
        run = StudyRun(inputs, plan, tiers, subset.seed, folder, Gallery(plan.patch_sizes, tiers))
        run.measure(runner, [Rebuilder(runner, Space(others, each), read) for each, read in sized])
    model = _fit_model(run.measurements)
    summary: dict[str, Any] = {
        "query_images": len(inputs),
        "images": tiers[-1],
        "tiers": tiers,
        "repeats": plan.repeats,
        **asdict(model),
        "near_copies": [_describe(copy, selection, inputs) for copy in copies],
        "patches_searched": run.tally.patches,
        "distance_computations": run.tally.distances,
        "images_cut_short": len(run.tally.cut_short),
        **runner.summary,
        **failures.summary,
        "seconds": {"total": round(time.time() - started, 4)},
    }
    summary["notices"] = list(_notices(summary, model))
    for notice in summary["notices"]:
        logger.warning(notice)
    page = partial(study_report, summary, model, run.measurements, run.gallery)
    if folder:
        folder.file(MEASUREMENTS_FILE).write_bytes(csv_bytes(list(map(asdict, run.measurements))))
        folder.file(MODEL_FILE).write_bytes(model_bytes(model))
        folder.add_report(summary, page)
        labels = [image.label for image in inputs]
        asked = {"queries": labels, "plan": plan, "options": options, "subset": subset}
        folder.finish("study", {**selection.provenance, **asked, "summary": summary})
    return Study(summary, model, run.measurements, page=page)


def estimate_study(
    queries: ImagesLike,
    *,
    corpus: PathLike,
    target: EstimateOptions = EstimateOptions(),
    plan: StudyOptions = StudyOptions(),
    options: SearchOptions = SearchOptions(),
    subset: Subset = Subset(),
    engine: EngineLike = None,
) -> Estimate:
    """Predict what `study` would take with the same arguments, or at another size.

    >>> patchspark.estimate_study("cat.jpg", corpus="corpus", patch_size=8, for_cores=16).cores
    16
    """
    selection = select(corpus, subset)
    sized = _queries_by_size(list_inputs(queries), plan, options, Failures())
    count = target.for_images or len(selection)
    *_, smaller, largest = [0, *tiers_up_to(count, plan.tiers)]
    passes = (largest + (plan.repeats - 1) * (smaller if largest == count else largest)) / count

    def job(runner: Runner, sample: Selection) -> None:
        inputs = [image.input for image in sized[0][1]]
        _near_copies(runner, Space(sample, sized[0][0]), inputs)
        for each, images in sized:
            space = Space(sample, each)
            block = next(space.blocks(images))
            found = runner.fold(SearchFold(block, each, 1), sample, "Sampling")
            runner.passes[-1].weight = passes * patch_total(images) / len(block)
            # Each tier fetches its winners' pixels, and the largest from nearly every image.
            matched_bands(runner, space, found.matches.places[:, 0])

    with start_runner(engine, selection.corpus) as runner:
        return estimate_job(runner, job, selection, target)


def _queries_by_size(
    inputs: Sequence[InputImage], plan: StudyOptions, options: SearchOptions, failures: Failures
) -> list[tuple[SearchOptions, list[QueryImage]]]:
    """By rising patch size. A query that the largest cannot use is left out of all."""
    sized = []
    for size in sorted(set(plan.patch_sizes), reverse=True):
        # Copies are taken out for all queries together, so none leaves out an image of its own.
        each = replace(options, patch_size=size, k=1, per_source=None, include_self=True)
        images = read_queries(inputs, each, partial(covering_corners, size), failures)
        inputs = [image.input for image in images]
        sized.append((each, images))
    return sized[::-1]


def _near_copies(runner: Runner, space: Space, inputs: Sequence[InputImage]) -> list[Copy]:
    """Images that look the same as a query, and those that share a part of it in any pose."""
    side = space.options.max_side
    options = AuditOptions(min_score=_LEAST_SCORE, max_side=side and max(side, 32))
    queries = QuerySet([image.pixels() for image in inputs]).read(None, None)
    regions = trace(runner, queries, space.selection, options, None).regions
    traced = [Copy(r.source, r.query, r.score) for r in reversed(regions) if not r.common]
    alike = find_copies(runner, space, inputs)
    return sorted({(copy.number, copy.query): copy for copy in [*traced, *alike]}.values())


def _tiers_without_copies(
    space: Space, plan: StudyOptions, subset: Subset, before: Selection
) -> list[int]:
    try:
        return tier_sizes(space, plan.tiers, subset.seed)
    except InputError as error:
        count = len(before) - len(space.selection)
        raise InputError(f"without the {count:,} near-copies of the queries, {error}") from None


def _fit_model(measurements: Sequence[Measurement]) -> StudyModel:
    sizes = sorted({row.patch_size for row in measurements})
    fits = tuple(checked_fit(Curve.of(measurements, size), size) for size in sizes)
    return StudyModel(fits, float(np.mean([row.low_band_ssim for row in measurements])))


def _describe(copy: Copy, selection: Selection, inputs: Sequence[InputImage]) -> dict[str, Any]:
    return {
        "query_image": inputs[copy.query].label,
        "image_id": selection.catalog["image_id"][copy.number].as_py(),
        "source": selection.catalog["source"][copy.number].as_py(),
        "similarity": round(copy.similarity, 3),
    }


def _notices(summary: dict[str, Any], model: StudyModel) -> Iterator[str]:
    if names := list(dict.fromkeys(copy["source"] for copy in summary["near_copies"])):
        yield f"Left out as near-copies of the queries: {some_names(names)}."
    for fit in model.fits:
        yield from fit_caveats(fit)
    *_, previous, largest = summary["tiers"]
    if largest < 2 * previous:
        yield (
            f"Predicting {largest:,} images from {previous:,} is a weak check of the law:"
            " --tiers can set them farther apart."
        )
    if count := summary["images_cut_short"]:
        yield f"The deadline struck on {count:,} of the images, so the scores are too low."
