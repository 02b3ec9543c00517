"""Remove noise from images with patch statistics learnt from a corpus."""

from functools import partial
from typing import cast

from patchspark.core.restore.learning import learn_mixture
from patchspark.core.restore.mixture import Mixture
from patchspark.core.restore.prior import Prior, task_name
from patchspark.core.restore.restorers import Restored, denoise_picture
from patchspark.core.restore.results import Restoration
from patchspark.engines.start import EngineLike
from patchspark.errors import InputError
from patchspark.imaging.decode import Picture
from patchspark.imaging.inputs import ImagesLike
from patchspark.options.restore import DenoiseOptions
from patchspark.options.subset import Subset
from patchspark.progress import Advance
from patchspark.storage.location import PathLike
from patchspark.workflows.prior_source import Lesson, PriorSource
from patchspark.workflows.restoration import Restorer, restore_images


def denoise(
    images: ImagesLike,
    *,
    noise: float | None = None,
    corpus: PathLike | None = None,
    prior: PathLike | Prior | None = None,
    save_prior: PathLike | None = None,
    truth: ImagesLike | None = None,
    output: PathLike | None = None,
    overwrite: bool = False,
    options: DenoiseOptions = DenoiseOptions(),
    subset: Subset = Subset(),
    engine: EngineLike = None,
) -> Restoration:
    """Remove white Gaussian noise from files, folders or arrays.

    `noise` is its standard deviation on the 0 to 255 scale, also for float arrays; by default it
    is estimated for each image. A float array that strays outside [0, 1] is taken as unclipped.
    The other arguments are as for `upscale`, with the clean originals as `truth`.
    """
    if noise is not None and not (noise == 0 or 0.5 <= noise <= 255):
        raise InputError(f"--noise is on the 0 to 255 scale: give 0, or 0.5 to 255, not {noise!r}")
    lesson = Lesson(task_name(None), options, partial(learn_mixture, options=options))
    source = PriorSource(lesson, corpus, prior, save_prior, subset)
    restorer = Restorer("denoise", None, partial(_restore, None if noise is None else float(noise)))
    return restore_images(restorer, source, images, truth, output, overwrite, engine)


def _restore(
    noise: float | None, prior: Prior, picture: Picture, workers: int, advance: Advance
) -> Restored:
    return denoise_picture(cast(Mixture, prior.model), noise, picture, workers, advance)
