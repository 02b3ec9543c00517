"""Trains an aspect-ratio model on a corpus."""

import logging
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from patchspark.core.aspect.calibrate import calibrate
from patchspark.core.aspect.checkpoint import Checkpoint, Epoch
from patchspark.core.aspect.model import FORMAT, Model, id_keys
from patchspark.core.aspect.networks import build_network
from patchspark.core.aspect.posterior import Calibration
from patchspark.core.aspect.rows import prepare_rows
from patchspark.core.aspect.splits import image_ids, in_splits, is_held_out
from patchspark.core.aspect.training import TrainingJob
from patchspark.corpus.selection import Selection
from patchspark.corpus.table import select
from patchspark.engines.ranks import run_ranks
from patchspark.engines.start import EngineLike
from patchspark.errors import InputError, PatchsparkError
from patchspark.options.aspect import AspectNetwork, AspectTraining
from patchspark.options.subset import Subset
from patchspark.reports.aspect import training_report
from patchspark.result import Result
from patchspark.scan.runner import start_runner
from patchspark.storage.location import Location, PathLike
from patchspark.storage.output import Output

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class AspectTrainingResult(Result):
    """What `train_aspect` did."""

    model: str
    """The folder that holds it."""
    preset: str
    images: int
    held_out: int
    history: list[Epoch]


def train_aspect(
    *,
    corpus: PathLike,
    output: PathLike,
    overwrite: bool = False,
    network: AspectNetwork = AspectNetwork(),
    options: AspectTraining = AspectTraining(),
    subset: Subset = Subset(),
    engine: EngineLike = None,
) -> AspectTrainingResult:
    """Train `network` on the corpus's photos, which are taken to be in their true shapes.

    `output` gets the model and its learning curves. A run that was cut short goes on from its
    last whole epoch when it is called again with the same settings.

    >>> patchspark.train_aspect(corpus="corpus", output="model", epochs=1)  # doctest: +SKIP
    """
    folder = Output(output, overwrite=overwrite, writes_model=True)
    selection = in_splits(select(corpus, subset), options.split)
    training, held_out = _divide(selection, options.held_out)
    # Missing weights are reported now, and are in the cache before several ranks ask for them.
    error_name = build_network(network).error_name
    schedule = options.schedule(network.preset)
    settings = {
        **asdict(schedule),
        "ranks": options.ranks,
        "seed": subset.seed,
        "images": len(training),
        "held_out": len(held_out),
        "held_out_share": options.held_out,
        "fingerprint": selection.fingerprint(),
    }
    work = folder.checkpoints(settings | asdict(network) | {"format": FORMAT})

    with start_runner(engine, selection.corpus, folder.folder) as runner:
        running = runner.engine
        job = TrainingJob(
            network,
            schedule,
            options.ranks,
            subset.seed,
            prepare_rows(running, training, work / "train", "Preparing rows"),
            prepare_rows(running, held_out, work / "held-out", "Preparing held-out rows"),
            work / "checkpoint",
        )
        run_ranks(running, job, options.ranks)
        last = _last_checkpoint(job.checkpoint, schedule.epochs)
        record = settings | {"history": [asdict(epoch) for epoch in last.history]}
        trained_on = id_keys(image_ids(training))
        model = Model(network, last.weights, trained_on, Calibration.fit([]), record)
        model = replace(model, calibration=calibrate(runner, model, held_out, subset.seed))

    if model.calibration.factor is None:
        logger.warning("Too few images were held out to size the intervals, so they will be wide.")
    facts: dict[str, Any] = {
        "model": str(folder.folder),
        "preset": network.preset,
        "images": len(training),
        "held_out": len(held_out),
    }
    ending = last.history[-1]
    summary = facts | {
        "history": record["history"],
        "epochs": ending.epoch,
        "train_error": ending.train_error,
        "held_out_error": ending.held_out_error,
    }
    page = partial(training_report, summary, error_name)
    for name, content in model.files().items():
        folder.file(name).write_bytes(content)
    folder.add_report(summary, page)
    folder.finish("aspect train", {"summary": summary})
    return AspectTrainingResult(summary, **facts, history=last.history, page=page)


def _divide(selection: Selection, share: float) -> tuple[Selection, Selection]:
    held_out = is_held_out(image_ids(selection), share)
    if (count := int((~held_out).sum())) < 2:
        raise InputError(f"training needs at least 2 images, but has {count}: ingest more")
    return selection.take(np.flatnonzero(~held_out)), selection.take(np.flatnonzero(held_out))


def _last_checkpoint(file: Location, epochs: int) -> Checkpoint:
    if file.exists() and len((checkpoint := Checkpoint.read(file)).history) == epochs:
        return checkpoint
    raise PatchsparkError("training stopped early: run the same command again to resume")
