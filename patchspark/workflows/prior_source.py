"""Where a restoration's prior comes from: a corpus, a file, or an earlier result."""

import logging
from collections.abc import Callable, Collection
from dataclasses import asdict, dataclass
from typing import Any

from threadpoolctl import threadpool_limits

import patchspark
from patchspark.core.restore.cascade import Cascade
from patchspark.core.restore.learning import usable_photos
from patchspark.core.restore.mixture import Mixture
from patchspark.core.restore.prior import Prior
from patchspark.corpus.selection import Selection
from patchspark.corpus.table import select
from patchspark.engines.base import Engine
from patchspark.engines.start import EngineLike, start_engine
from patchspark.errors import InputError
from patchspark.options.restore import DenoiseOptions, UpscaleOptions
from patchspark.options.subset import Subset
from patchspark.storage.location import Location, PathLike
from patchspark.storage.output import Output

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Lesson:
    """What a task needs to learn, and how."""

    task: str
    options: UpscaleOptions | DenoiseOptions
    learn: Callable[[Engine, Selection, int], Cascade | Mixture]


class PriorSource:
    """Checks the user's choice at once; `get` does the learning, if there is any to do."""

    def __init__(
        self,
        lesson: Lesson,
        corpus: PathLike | None,
        prior: PathLike | Prior | None,
        save_prior: PathLike | None,
        subset: Subset,
    ) -> None:
        self._lesson, self._seed = lesson, subset.seed
        self.files: list[Location] = []
        """The prior's file, if one is read: no result may replace it."""
        self._target = None if save_prior is None else Location.of(save_prior)
        self._source: Prior | Selection
        if corpus is not None and prior is None:
            self._source = usable_photos(select(corpus, subset))
        elif prior is not None and corpus is None:
            self._source = self._load(prior)
        else:
            raise InputError("give either --corpus, to learn a prior, or --prior, to reuse one")

    def check_target(self, results: Collection[Location], overwrite: bool) -> None:
        """Refuse a `save_prior` that cannot be written, or that would replace something."""
        if self._target in results:
            raise InputError(
                f"--save-prior would take the place of {self._target}: use another name"
            )
        if self._target is not None:
            _check_target(self._target, overwrite)

    def get(self, engine: EngineLike, folder: Output | None) -> Prior:
        if isinstance(self._source, Prior):
            return self._source
        origin = self._origin(self._source)
        checkpoint = folder.checkpoints(origin) / "prior.npz" if folder else None
        if checkpoint and checkpoint.exists():
            return Prior.load(checkpoint)
        # The driver solves many small systems, which several BLAS threads only slow down.
        with start_engine(engine, self._source.corpus) as running, threadpool_limits(1):
            prior = Prior(self._lesson.learn(running, self._source, self._seed), origin)
        if checkpoint:
            prior.save(checkpoint)
        return prior

    def save(self, prior: Prior) -> None:
        """Write the file that `save_prior` asked for, if it did."""
        if self._target is not None:
            prior.save(self._target)

    def _load(self, prior: PathLike | Prior) -> Prior:
        if self._target is not None:
            raise InputError("--save-prior needs --corpus: with --prior nothing new is learnt")
        name = "the prior"
        if not isinstance(prior, Prior):
            self.files.append(Location.of(prior))
            name, prior = str(prior), Prior.load(prior)
        if prior.task != self._lesson.task:
            raise InputError(
                f"{name} was learnt for `{prior.task}`, not `{self._lesson.task}`:"
                " learn another with --corpus"
            )
        options = self._lesson.options
        for setting, value in asdict(options).items():
            default, learnt = getattr(type(options), setting), prior.origin.get(setting)
            if value not in (default, learnt):
                logger.warning(
                    f"--{setting} {value} has no effect: {name} was learnt with {learnt}."
                )
        return prior

    def _origin(self, photos: Selection) -> dict[str, Any]:
        return {
            "task": self._lesson.task,
            "corpus": str(photos.corpus),
            "corpus_version": photos.version,
            "images": len(photos),
            "fingerprint": photos.fingerprint(),
            "seed": self._seed,
            **asdict(self._lesson.options),
            "patchspark": patchspark.__version__,
        }


def _check_target(file: Location, overwrite: bool) -> None:
    if file.exists():
        try:
            Prior.load(file)
        except InputError:
            raise InputError(f"{file} exists and is not a prior: save to another file") from None
        if not overwrite:
            raise InputError(f"{file} already holds a prior: use another file, or --overwrite")
    folder = file.parent.nearest_existing()
    if not folder.is_folder():
        raise InputError(f"{folder} is a file: --save-prior needs a path inside a folder")
