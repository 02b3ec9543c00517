"""Enlarge images, with detail from the built-in prior or from one learnt on a corpus."""

from patchspark.core.restore.estimate import estimate_restoration
from patchspark.core.restore.prior import Prior
from patchspark.core.restore.restorers import Upscaling
from patchspark.core.restore.results import Restoration
from patchspark.core.restore.run import restore_images
from patchspark.core.restore.source import PriorSource
from patchspark.engines.start import EngineLike
from patchspark.errors import InputError
from patchspark.imaging.inputs import ImagesLike
from patchspark.options.estimate import EstimateOptions
from patchspark.options.restore import FACTORS, UpscaleOptions
from patchspark.options.subset import Subset
from patchspark.reports.restore import restoration_report
from patchspark.scan.estimate import Estimate
from patchspark.storage.location import PathLike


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
    """Enlarge files, folders, arrays or PIL images by a `factor` of 2, 3 or 4.

    The built-in prior is used unless one is learnt from `corpus`, which `save_prior` keeps in a
    file, or reused from `prior`. With `output`, each result is written there as a PNG with its
    input's metadata; without it, each is returned as `pixels`. With `truth`, the sharp originals,
    each result is scored against bicubic interpolation.

    >>> result = patchspark.upscale("cat.jpg", factor=2)
    >>> result.images[0].pixels.shape
    (600, 902, 3)
    """
    restorer = _restorer(factor)
    source = PriorSource(restorer.factor, options, corpus, prior, save_prior, subset)
    report = restoration_report
    return restore_images(restorer, source, report, images, truth, output, overwrite, engine)


def estimate_upscale(
    images: ImagesLike,
    *,
    factor: int,
    corpus: PathLike | None = None,
    prior: PathLike | Prior | None = None,
    target: EstimateOptions = EstimateOptions(),
    options: UpscaleOptions = UpscaleOptions(),
    subset: Subset = Subset(),
    engine: EngineLike = None,
) -> Estimate:
    """Predict what `upscale` would take with the same arguments, or at another size.

    `for_images` is the size of the corpus or, without one, the number of inputs.

    >>> patchspark.estimate_upscale("cat.jpg", factor=2, for_images=1000).images
    1000
    """
    restorer = _restorer(factor)
    source = PriorSource(restorer.factor, options, corpus, prior, None, subset)
    return estimate_restoration(restorer, source, images, target, engine)


def _restorer(factor: int) -> Upscaling:
    if factor not in FACTORS:
        raise InputError(f"--factor must be 2, 3 or 4, not {factor!r}")
    return Upscaling(int(factor))
