"""Where a restoration's prior comes from: the package, a corpus, a file or a result."""

import logging
from collections.abc import Collection
from contextlib import suppress
from dataclasses import asdict
from typing import Any

import patchspark
from patchspark.core.restore.cascade import Upscaler
from patchspark.core.restore.learning import learn_mixture, learn_upscaler, usable_photos
from patchspark.core.restore.mixture import Mixture
from patchspark.core.restore.prior import Prior, builtin_prior, task_name
from patchspark.corpus.selection import Selection
from patchspark.corpus.table import select
from patchspark.errors import InputError
from patchspark.options.estimate import EstimateOptions
from patchspark.options.restore import DenoiseOptions, UpscaleOptions
from patchspark.options.subset import Subset
from patchspark.scan.estimate import Estimate, estimate_job
from patchspark.scan.runner import Runner
from patchspark.storage.location import Location, PathLike
from patchspark.storage.output import Output

logger = logging.getLogger(__name__)


class PriorSource:
    """Checks the user's choice at once; `get` does the learning, if there is any to do."""

    def __init__(
        self,
        factor: int | None,
        options: UpscaleOptions | DenoiseOptions,
        corpus: PathLike | None,
        prior: PathLike | Prior | None,
        save_prior: PathLike | None,
        subset: Subset,
    ) -> None:
        self._factor, self._options, self._seed = factor, options, subset.seed
        self._task = task_name(factor)
        self.files: list[Location] = []
        """The prior's file, if one is read: no result may replace it."""
        self._target = None if save_prior is None else Location.of(save_prior)
        self._source: Prior | Selection
        self.shared: list[Location] = []
        """The corpus, if there is one to learn from."""
        if corpus is None:
            self._source = self._load(prior)
        elif prior is None:
            self._source = usable_photos(select(corpus, subset))
            self.shared.append(self._source.corpus)
        else:
            raise InputError("give either --corpus, to learn a prior, or --prior, to reuse one")

    def check_target(self, results: Collection[Location], overwrite: bool) -> None:
        """Refuse a `save_prior` that cannot be written, or that would replace something."""
        if self._target in results:
            raise InputError(
                f"--save-prior would take the place of {self._target}: use another name"
            )
        if self._target is not None:
            assert isinstance(self._source, Selection)
            _check_target(self._target, overwrite, self._origin(self._source))

    def get(self, runner: Runner, folder: Output | None) -> Prior:
        if isinstance(self._source, Prior):
            return self._source
        photos, origin = self._source, self._origin(self._source)
        checkpoint = folder.checkpoints(origin) / "prior.npz" if folder else None
        if checkpoint and checkpoint.exists():
            with suppress(InputError):  # A damaged one is learnt again.
                return Prior.load(checkpoint)
        prior = Prior(self._learn(runner, photos, len(photos)), origin)
        if checkpoint:
            prior.save(checkpoint)
        return prior

    def estimate(self, runner: Runner, target: EstimateOptions) -> Estimate | None:
        """Predict the learning, if there is any."""
        if isinstance(self._source, Prior):
            return None
        size = target.for_images or len(self._source)

        def job(runner: Runner, sample: Selection) -> object:
            return self._learn(runner, sample, size)

        return estimate_job(runner, job, self._source, target)

    def save(self, prior: Prior) -> None:
        """Write the file that `save_prior` asked for, if it did."""
        if self._target is not None:
            prior.save(self._target)

    def _learn(self, runner: Runner, photos: Selection, size: int) -> Upscaler | Mixture:
        seed = self._seed
        if isinstance(self._options, DenoiseOptions):
            return learn_mixture(runner, photos, seed, size, options=self._options)
        assert self._factor
        return learn_upscaler(
            runner, photos, seed, size, factor=self._factor, options=self._options
        )

    def _load(self, prior: PathLike | Prior | None) -> Prior:
        if self._target is not None:
            raise InputError("--save-prior needs --corpus: without one nothing new is learnt")
        name = "the prior"
        if prior is None:
            name, prior = "the built-in prior", builtin_prior(self._factor)
        elif not isinstance(prior, Prior):
            self.files.append(Location.of(prior))
            name, prior = str(prior), Prior.load(prior)
        if prior.task != self._task:
            raise InputError(
                f"{name} was learnt for `{prior.task}`, not `{self._task}`:"
                " learn another with --corpus"
            )
        options = self._options
        for setting, value in asdict(options).items():
            default, learnt = getattr(type(options), setting), prior.origin.get(setting)
            if value not in (default, learnt):
                flag = "--" + setting.replace("_", "-")
                logger.warning(f"{flag} {value} has no effect: {name} was learnt with {learnt}.")
        return prior

    def _origin(self, photos: Selection) -> dict[str, Any]:
        return {
            "task": self._task,
            **photos.provenance,
            "images": len(photos),
            "fingerprint": photos.fingerprint(),
            "seed": self._seed,
            **asdict(self._options),
            "patchspark": patchspark.__version__,
        }


def _check_target(file: Location, overwrite: bool, origin: dict[str, Any]) -> None:
    if file.exists():
        try:
            earlier = Prior.load(file)
        except InputError:
            raise InputError(f"{file} exists and is not a prior: save to another file") from None
        # The very same prior is there if this run was killed after saving it.
        if not overwrite and earlier.origin != origin:
            raise InputError(f"{file} already holds a prior: use another file, or --overwrite")
    folder = file.parent.nearest_existing()
    if not folder.is_folder():
        raise InputError(f"{folder} is a file: --save-prior needs a path inside a folder")
