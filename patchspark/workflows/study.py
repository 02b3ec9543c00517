"""`study`: how the quality of a reconstruction grows with the corpus, at each patch size."""

import logging
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from patchspark.core.reconstruct.mosaic import covering_corners
from patchspark.core.search.queries import QueryImage, read_query
from patchspark.core.search.space import Space
from patchspark.core.study.caveats import fit_caveats
from patchspark.core.study.copies import Copy, find_copies
from patchspark.core.study.fitting import Curve, Measurement, checked_fit
from patchspark.core.study.model import Model
from patchspark.core.study.model_file import MODEL_FILE, model_bytes
from patchspark.core.study.run import StudyRun
from patchspark.core.study.tiers import Rebuilder, tier_sizes
from patchspark.corpus.selection import Selection
from patchspark.corpus.table import select
from patchspark.engines.start import EngineLike, start_engine
from patchspark.errors import InputError
from patchspark.imaging.inputs import ImagesLike, InputImage, input_files, list_inputs
from patchspark.options.search import SearchOptions
from patchspark.options.study import StudyOptions
from patchspark.options.subset import Subset
from patchspark.reports.page import REPORT_FILE
from patchspark.reports.study import Gallery, study_report
from patchspark.storage.location import PathLike
from patchspark.storage.output import claim_output
from patchspark.storage.tables import csv_bytes

logger = logging.getLogger(__name__)

MEASUREMENTS_FILE = "measurements.csv"
_NAMED_COPIES = 3


@dataclass(frozen=True)
class Study:
    summary: dict[str, Any]
    model: Model = field(repr=False)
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

    A tier of N images gives what `reconstruct` gives with `Subset(images=N)` and the same seed,
    once the queries' near-copies are taken out of the corpus. The patch sizes are those of `plan`.
    """
    started = time.time()
    inputs = list_inputs(queries)
    folder = claim_output(output, overwrite, input_files(inputs))
    selection, keep_copies = select(corpus, subset), plan.include_self or options.include_self
    # Copies are taken out for all queries together, so no query leaves out an image of its own.
    sized = [
        replace(options, patch_size=size, k=1, per_source=None, include_self=True)
        for size in sorted(set(plan.patch_sizes))
    ]
    images = [_read_queries(inputs, each) for each in sized]
    tier_sizes(Space(selection, sized[-1]), plan.tiers, subset.seed)
    with start_engine(engine, selection.corpus) as running:
        copies = [] if keep_copies else find_copies(running, Space(selection, sized[0]), inputs)
        others = selection.take(np.setdiff1d(range(len(selection)), [c.number for c in copies]))
        tiers = _tiers_without_copies(Space(others, sized[-1]), plan, subset, selection)
        run = StudyRun(inputs, plan, tiers, subset.seed, folder, Gallery(plan.patch_sizes, tiers))
        checkpoints = folder.checkpoints({"scans": True}) if folder else None
        for each, read in zip(sized, images, strict=True):
            run.measure(Rebuilder(running, Space(others, each), read, checkpoints))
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
        "seconds": {"total": round(time.time() - started, 4)},
    }
    summary["notices"] = list(_notices(summary, model))
    for notice in summary["notices"]:
        logger.warning(notice)
    if folder:
        summary["report"] = str(folder.folder / REPORT_FILE)
        folder.file(MEASUREMENTS_FILE).write_bytes(csv_bytes(list(map(asdict, run.measurements))))
        folder.file(MODEL_FILE).write_bytes(model_bytes(model))
        report = study_report(summary, model, run.measurements, run.gallery)
        folder.file(REPORT_FILE).write_bytes(report)
        record = {
            "corpus": str(selection.corpus),
            "corpus_version": selection.version,
            "queries": [image.label for image in inputs],
            "plan": asdict(plan),
            "options": asdict(options),
            "subset": asdict(subset),
        }
        folder.finish("study", record | {"summary": summary})
    return Study(summary, model, run.measurements)


def _read_queries(inputs: Sequence[InputImage], options: SearchOptions) -> list[QueryImage]:
    corners = partial(covering_corners, options.patch_size)
    return [read_query(image, options, corners) for image in inputs]


def _tiers_without_copies(
    space: Space, plan: StudyOptions, subset: Subset, before: Selection
) -> list[int]:
    try:
        return tier_sizes(space, plan.tiers, subset.seed)
    except InputError as error:
        count = len(before) - len(space.selection)
        raise InputError(f"without the {count:,} near-copies of the queries, {error}") from None


def _fit_model(measurements: Sequence[Measurement]) -> Model:
    sizes = sorted({row.patch_size for row in measurements})
    fits = tuple(checked_fit(Curve.of(measurements, size), size) for size in sizes)
    return Model(fits, float(np.mean([row.low_band_ssim for row in measurements])))


def _describe(copy: Copy, selection: Selection, inputs: Sequence[InputImage]) -> dict[str, Any]:
    return {
        "query_image": inputs[copy.query].label,
        "image_id": selection.catalog["image_id"][copy.number].as_py(),
        "source": selection.catalog["source"][copy.number].as_py(),
        "similarity": round(copy.similarity, 3),
    }


def _notices(summary: dict[str, Any], model: Model) -> Iterator[str]:
    if names := list(dict.fromkeys(copy["source"] for copy in summary["near_copies"])):
        more = f" and {len(names) - _NAMED_COPIES:,} more" if names[_NAMED_COPIES:] else ""
        yield f"Left out as near-copies of the queries: {', '.join(names[:_NAMED_COPIES])}{more}."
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
