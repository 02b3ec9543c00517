"""Enlarge images with detail learnt from a corpus."""

from functools import partial
from typing import cast

from patchspark.core.restore.cascade import Cascade
from patchspark.core.restore.learning import learn_cascade
from patchspark.core.restore.prior import Prior, task_name
from patchspark.core.restore.restorers import Restored, upscale_picture
from patchspark.core.restore.results import Restoration
from patchspark.engines.start import EngineLike
from patchspark.errors import InputError
from patchspark.imaging.decode import Picture
from patchspark.imaging.inputs import ImagesLike
from patchspark.options.restore import FACTORS, UpscaleOptions
from patchspark.options.subset import Subset
from patchspark.progress import Advance
from patchspark.storage.location import PathLike
from patchspark.workflows.prior_source import Lesson, PriorSource
from patchspark.workflows.restoration import Restorer, restore_images


def upscale(
    images: ImagesLike,
    *,
    factor: int,
    corpus: PathLike | None = None,
    prior: PathLike | Prior | None = None,
    save_prior: PathLike | None = None,
    truth: ImagesLike | None = None,
    output: PathLike | None = None,
    overwrite: bool = False,
    options: UpscaleOptions = UpscaleOptions(),
    subset: Subset = Subset(),
    engine: EngineLike = None,
) -> Restoration:
    """Enlarge files, folders or arrays by a `factor` of 2, 3 or 4.

    The prior is learnt from `corpus` on the engine, or reused from `prior`. With `output`, each
    result is written there as a PNG; without it, each is returned as `pixels`. With `truth`, the
    sharp originals, each result is scored against bicubic interpolation.
    """
    if factor not in FACTORS:
        raise InputError(f"--factor must be 2, 3 or 4, not {factor!r}")
    factor = int(factor)
    learn = partial(learn_cascade, factor=factor, options=options)
    source = PriorSource(
        Lesson(task_name(factor), options, learn), corpus, prior, save_prior, subset
    )
    restorer = Restorer("upscale", factor, _restore)
    return restore_images(restorer, source, images, truth, output, overwrite, engine)


def _restore(prior: Prior, picture: Picture, workers: int, advance: Advance) -> Restored:
    return upscale_picture(cast(Cascade, prior.model), picture, workers, advance)
