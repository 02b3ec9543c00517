"""Says plainly when a fit, or a prediction from it, should not be trusted."""

from collections.abc import Iterator

from patchspark.core.study.model import Fit, StudyModel

GOOD_ERROR = 0.01
"""In SSIM: less than ten times the data usually gains."""
_FAR = 100
"""How many times past the measured counts an extrapolation is far."""


def fit_caveats(fit: Fit) -> Iterator[str]:
    name = f"{fit.patch_size}x{fit.patch_size}"
    if fit.a <= 0:
        yield f"The law does not hold at {name}: quality did not rise with more images."
    elif max(fit.largest_error, abs(fit.held_out_error)) > GOOD_ERROR:
        yield (
            f"The fit at {name} is poor: it is up to {fit.largest_error:.3f} from a measured SSIM,"
            f" and the smaller tiers predict the largest {abs(fit.held_out_error):.3f} too"
            f" {'high' if fit.held_out_error > 0 else 'low'}."
        )


def prediction_caveats(
    model: StudyModel, size: float, patches: float, quality: float
) -> Iterator[str]:
    smallest, largest = model.fits[0].patch_size, model.fits[-1].patch_size
    if not smallest <= size <= largest:
        yield (
            f"This is an extrapolation: only patch sizes {smallest} to {largest} were measured,"
            f" not {size:.3g}."
        )
    fit = model.nearest(size)
    if patches > _FAR * fit.most_patches:
        yield (
            f"This is a far extrapolation: {patches / fit.most_patches:.3g} times the"
            f" {fit.most_patches:.3g} patches that were measured."
        )
    elif patches < fit.least_patches / 2:
        yield (
            f"This is an extrapolation toward the law's pole: no fewer than"
            f" {fit.least_patches:.3g} patches were measured."
        )
    if model.low_band_ssim is not None and quality <= model.low_band_ssim:
        yield f"The low band alone, with no corpus, scored {model.low_band_ssim:.3f} in the study."
    for used in model.behind(size):
        yield from fit_caveats(used)
