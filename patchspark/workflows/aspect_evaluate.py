"""Scores an aspect-ratio model on the images of a corpus that it did not train on."""

import numpy as np

from patchspark.core.aspect.evaluation import Evaluation, ImageScore, ScoreImage
from patchspark.core.aspect.group import torch_threads
from patchspark.core.aspect.model import Model
from patchspark.core.aspect.splits import image_ids, in_splits, object_counts
from patchspark.corpus.selection import Selection
from patchspark.corpus.table import select
from patchspark.engines.start import EngineLike, start_engine
from patchspark.errors import InputError
from patchspark.options.aspect import AspectEvaluation
from patchspark.options.subset import Subset
from patchspark.reports.aspect import evaluation_report, gallery_numbers, gallery_row
from patchspark.reports.page import REPORT_FILE
from patchspark.scan.fold import map_corpus
from patchspark.storage.location import PathLike
from patchspark.storage.output import claim_output
from patchspark.storage.tables import csv_bytes


def evaluate_aspect(
    *,
    corpus: PathLike,
    output: PathLike | None = None,
    model: PathLike | None = None,
    overwrite: bool = False,
    options: AspectEvaluation = AspectEvaluation(),
    subset: Subset = Subset(),
    engine: EngineLike = None,
) -> Evaluation:
    """Squash each image and some crops of it, and compare the predicted ratios with the true ones.

    `model` is a folder that `train_aspect` wrote (default: the model that comes with patchspark).
    `output` gets `predictions.csv` and a report.
    """
    folder = claim_output(output, overwrite)
    loaded = Model.load(model)
    selection = in_splits(select(corpus, subset), options.split)
    unseen = _unseen(selection, loaded)
    loaded.prepare()

    task = ScoreImage(loaded, options.ratios, options.views, subset.seed)
    with start_engine(engine, unseen.corpus) as running, torch_threads(1):
        trials = map_corpus(running, task, unseen, "Evaluating")
    sources = unseen.catalog["source"].to_pylist()
    described = zip(image_ids(unseen), sources, object_counts(unseen), strict=True)
    scores = [ImageScore(*image, *trials[number]) for number, image in enumerate(described)]
    result = Evaluation(scores, len(selection) - len(unseen), loaded.options.preset, options.ratios)

    if folder:
        pictured = unseen.partitions(1, gallery_numbers(result))[0].read()
        gallery = [gallery_row(image.pixels(), scores[image.number]) for image in pictured]
        folder.file("predictions.csv").write_bytes(csv_bytes([score.row for score in scores]))
        folder.file(REPORT_FILE).write_bytes(evaluation_report(result, gallery))
        folder.finish("aspect evaluate", {"summary": result.summary})
    return result


def _unseen(selection: Selection, model: Model) -> Selection:
    seen = model.has_trained_on(image_ids(selection))
    if seen.all():
        raise InputError(
            f"the model trained on all {len(selection):,} of these images: evaluate it on others"
        )
    return selection.take(np.flatnonzero(~seen))
