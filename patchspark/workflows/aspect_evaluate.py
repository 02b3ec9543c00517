"""Scores an aspect-ratio model on the images of a corpus that it did not train on."""

import numpy as np

from patchspark.core.aspect.evaluation import Evaluation, ImageScore, ScoreImage, summarise
from patchspark.core.aspect.group import torch_threads
from patchspark.core.aspect.model import Model
from patchspark.core.aspect.splits import image_ids, in_splits, object_counts
from patchspark.corpus.selection import Selection
from patchspark.corpus.table import select
from patchspark.engines.start import EngineLike
from patchspark.errors import InputError
from patchspark.options.aspect import AspectEvaluation
from patchspark.options.subset import Subset
from patchspark.reports.aspect import evaluation_report, gallery_numbers, gallery_row
from patchspark.scan.runner import start_runner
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

    >>> scores = patchspark.evaluate_aspect(corpus="corpus", images=2, views=1)
    >>> scores.summary["images"]
    2
    """
    folder = claim_output(output, overwrite)
    loaded = Model.load(model)
    selection = in_splits(select(corpus, subset), options.split)
    unseen = _unseen(selection, loaded)
    loaded.prepare()

    task = ScoreImage(loaded, options.ratios, options.views, subset.seed, options.control)
    with start_runner(engine, unseen.corpus) as runner, torch_threads(1):
        trials = runner.map(task, unseen, "Evaluating")
    sources = unseen.catalog["source"].to_pylist()
    described = list(zip(image_ids(unseen), sources, object_counts(unseen), strict=True))
    numbers = np.array(sorted(trials))
    scores = [ImageScore(*described[number], *trials[number]) for number in numbers]
    left_out, preset = len(selection) - len(unseen), loaded.options.preset
    facts = {"left_out": left_out, "preset": preset, "ratios": options.ratios}
    summary = summarise(scores) | facts | {"undecodable": runner.summary["undecodable"]}

    def page() -> bytes:
        scored = unseen.take(numbers)
        pictured = scored.partitions(1, gallery_numbers(scores))[0].read()
        gallery = [gallery_row(image.pixels(), scores[image.number]) for image in pictured]
        return evaluation_report(summary, scores, gallery)

    if folder:
        folder.file("predictions.csv").write_bytes(csv_bytes([score.row for score in scores]))
        folder.add_report(summary, page)
        folder.finish("aspect evaluate", {"summary": summary})
    return Evaluation(summary, scores, left_out, preset, options.ratios, page=page)


def _unseen(selection: Selection, model: Model) -> Selection:
    seen = model.has_trained_on(image_ids(selection))
    if seen.all():
        raise InputError(
            f"the model trained on all {len(selection):,} of these images: evaluate it on others"
        )
    return selection.take(np.flatnonzero(~seen))
