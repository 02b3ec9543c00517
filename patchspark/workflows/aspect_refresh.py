"""`aspect refresh`: retrain when enough is new, and keep the new model only if it wins."""

from dataclasses import asdict, dataclass, field, replace
from statistics import fmean
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow.compute as pc

from patchspark.core.aspect.splits import image_ids, in_splits, is_held_out
from patchspark.corpus.id_list import read_ids, write_ids
from patchspark.corpus.selection import Selection
from patchspark.corpus.table import select
from patchspark.engines.start import EngineLike
from patchspark.errors import InputError
from patchspark.options.aspect import (
    AspectEvaluation,
    AspectNetwork,
    AspectTraining,
    RefreshOptions,
)
from patchspark.options.subset import Subset
from patchspark.result import Result
from patchspark.scan.runner import Runner, start_runner
from patchspark.storage.location import Location, PathLike
from patchspark.storage.output import REPORT_FILE, RUN_FILE, WEIGHTS_FILE, Output, checked

if TYPE_CHECKING:
    from patchspark.core.aspect.model import Model

_CONSIDERED_FILE = "considered.parquet"
"""The images that the last attempt had, so that a model that lost is not trained again."""
_CROP_SEED = 0


@dataclass(frozen=True)
class Refresh(Result):
    """What `refresh_aspect` did."""

    summary: dict[str, Any] = field(init=False, repr=False)
    new_images: int
    outcome: str
    """`waiting` for more images, or the present model was `kept` or `replaced`."""
    held_out: int = 0
    present_error: float | None = None
    candidate_error: float | None = None

    def __post_init__(self) -> None:
        names = "new_images", "outcome", "held_out", "present_error", "candidate_error"
        object.__setattr__(self, "summary", {name: getattr(self, name) for name in names})

    @property
    def explanation(self) -> str:
        if self.outcome == "waiting":
            return f"Too little is new to retrain ({self.new_images:,} images)."
        return (
            f"The model was {self.outcome}. Balanced log error on the held-out images"
            f" ({self.held_out:,}): {self.present_error:.4f} before,"
            f" {self.candidate_error:.4f} retrained."
        )


def refresh_aspect(
    *,
    corpus: PathLike,
    output: PathLike,
    overwrite: bool = False,
    when: RefreshOptions = RefreshOptions(),
    network: AspectNetwork = AspectNetwork(),
    options: AspectTraining = AspectTraining(),
    subset: Subset = Subset(),
    engine: EngineLike = None,
) -> Refresh:
    """Let a newly trained model challenge the one in `output`, or at first the built-in one.

    Both are scored on the same balanced crops of held-out images that neither trained on. An
    image's id alone decides whether it is held out, and which crops are cut from it.

    >>> patchspark.refresh_aspect(corpus="corpus", output="nightly-model").outcome
    'waiting'
    """
    if not options.held_out:
        raise InputError("models are compared on held-out images: raise --held-out above 0")
    folder = Output(output, overwrite=overwrite, writes_model=True)
    selection = in_splits(select(corpus, subset), options.split)
    new = _count_new(selection, folder.folder)
    held_out = is_held_out(image_ids(selection), options.held_out)
    if new < when.min_new or not held_out.any():
        return Refresh(new, "waiting")

    # Imported late, because most nights end above and torch takes seconds to load.
    from patchspark.core.aspect.model import Model
    from patchspark.workflows.aspect_train import train_aspect

    present = Model.load(folder.folder if (folder.folder / WEIGHTS_FILE).exists() else None)
    fair = held_out & ~present.has_trained_on(image_ids(selection))
    if not fair.any():
        return Refresh(new, "waiting")
    holdout = selection.take(np.flatnonzero(fair))
    settings = [selection.fingerprint(), asdict(network), asdict(options), subset.seed]
    work = folder.checkpoints({"candidate": settings})
    with start_runner(engine, selection.corpus, folder.folder) as runner:
        if not (work / RUN_FILE).exists():
            train_aspect(
                corpus=corpus,
                output=work,
                overwrite=True,
                network=network,
                options=options,
                subset=replace(subset, corpus_version=selection.version),
                engine=runner.engine,
            )
        candidate = Model.load(work)
        before, after = (_error(runner, model, holdout) for model in (present, candidate))
    wins = after < before
    result = Refresh(new, "replaced" if wins else "kept", len(holdout), before, after)
    for name, content in (candidate if wins else present).files().items():
        folder.file(name).write_bytes(content)
    if (report := (work if wins else folder.folder) / REPORT_FILE).exists():
        folder.file(REPORT_FILE).write_bytes(report.read_bytes())
    write_ids(folder.file(_CONSIDERED_FILE), selection.catalog["image_id"])
    folder.finish("aspect refresh", {"summary": result.summary})
    return result


def _count_new(selection: Selection, folder: Location) -> int:
    if not all((folder / name).exists() for name in (_CONSIDERED_FILE, RUN_FILE)):
        return len(selection)
    considered = checked(folder, _CONSIDERED_FILE)
    return int((~pc.is_in(selection.catalog["image_id"], read_ids(considered)).to_numpy()).sum())


def _error(runner: Runner, model: "Model", holdout: Selection) -> float:
    """On re-encoded crops, where a model cannot lean on a JPEG's block grid."""
    from patchspark.core.aspect.evaluation import ScoreImage
    from patchspark.core.aspect.group import torch_threads

    model.prepare()
    task = ScoreImage(model, "any", AspectEvaluation.views, _CROP_SEED, control=True)
    with torch_threads(1):
        trials = runner.map(task, holdout, "Comparing")
    controls = [control for _, control in trials.values() if control]
    return fmean(crop.log_error for control in controls for crop in control.balanced)
