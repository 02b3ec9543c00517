"""Remove noise from images, with the built-in prior or one learnt on a corpus."""

from patchspark.core.restore.estimate import estimate_restoration
from patchspark.core.restore.prior import Prior
from patchspark.core.restore.restorers import Denoising
from patchspark.core.restore.results import Restoration
from patchspark.core.restore.run import restore_images
from patchspark.core.restore.source import PriorSource
from patchspark.engines.start import EngineLike
from patchspark.errors import InputError
from patchspark.imaging.inputs import ImagesLike
from patchspark.options.estimate import EstimateOptions
from patchspark.options.restore import DenoiseOptions
from patchspark.options.subset import Subset
from patchspark.reports.restore import restoration_report
from patchspark.scan.estimate import Estimate
from patchspark.storage.location import PathLike

_ANY_NOISE = 10  # The time does not depend on the level.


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
    """Remove a camera's noise, or white noise, from files, folders, arrays or PIL images.

    Each image's noise is measured, and a clean image is left as it is. `noise` skips that, and
    removes white noise of this standard deviation, on the 0 to 255 scale also for float arrays.
    A float array that strays outside [0, 1] is taken as unclipped. The other arguments are as for
    `upscale`, with the clean originals as `truth`.

    >>> result = patchspark.denoise("cat.jpg", noise=5)
    >>> result.images[0].pixels.shape, result.images[0].noise_kind
    ((300, 451, 3), 'white')
    """
    if noise is not None and not (noise == 0 or 0.5 <= noise <= 255):
        raise InputError(f"--noise is on the 0 to 255 scale: give 0, or 0.5 to 255, not {noise!r}")
    source = PriorSource(None, options, corpus, prior, save_prior, subset)
    restorer, report = Denoising(None if noise is None else float(noise)), restoration_report
    return restore_images(restorer, source, report, images, truth, output, overwrite, engine)


def estimate_denoise(
    images: ImagesLike,
    *,
    corpus: PathLike | None = None,
    prior: PathLike | Prior | None = None,
    target: EstimateOptions = EstimateOptions(),
    options: DenoiseOptions = DenoiseOptions(),
    subset: Subset = Subset(),
    engine: EngineLike = None,
) -> Estimate:
    """Predict what `denoise` would take if every image is noisy.

    `for_images` is the size of the corpus or, without one, the number of inputs.

    >>> patchspark.estimate_denoise("cat.jpg", for_images=1000).images
    1000
    """
    source = PriorSource(None, options, corpus, prior, None, subset)
    return estimate_restoration(Denoising(_ANY_NOISE), source, images, target, engine)
