"""The law `q = 1 - 1 / (a ln n + b)` of Arietta and Lawrence (2011), at any patch size.

`q` is the SSIM of a reconstruction and `n` counts patches. This module needs no NumPy, so that
`predict` starts at once.
"""

import math
from dataclasses import dataclass
from itertools import pairwise

from patchspark.errors import InputError
from patchspark.options.search import LARGEST_PATCH, SMALLEST_PATCH

_MOST_PATCHES = 1e300
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Law:
    """The constants of one patch size. Its denominator `a ln n + b` is `1 / (1 - q)`."""

    a: float
    b: float

    def denominator(self, patches: float) -> float:
        return self.a * math.log(patches) + self.b

    def quality(self, patches: float) -> float:
        denominator = self.denominator(patches)
        if denominator <= 1:
            least = self.log_patches(0.0) if self.a > 0 else math.inf
            fix = f": give more than {math.exp(least):.4g}" if least < 100 else ""
            raise InputError(
                f"{patches:g} patches is below the law's pole, where a ln n + b <= 1 and it gives"
                f" no quality{fix}"
            )
        return 1 - 1 / denominator

    def log_patches(self, quality: float) -> float:
        """The natural logarithm of the count, which itself may be too large for a float."""
        return (1 / (1 - quality) - self.b) / self.a

    def patches(self, quality: float) -> float:
        if self.a <= 0:
            raise InputError(
                "at this patch size the model's quality does not rise with more patches,"
                " so no count follows from it: run a larger study, at this size"
            )
        logarithm = self.log_patches(quality)
        if logarithm > math.log(_MOST_PATCHES):
            raise InputError(
                f"a quality of {quality} needs about 1e{logarithm / math.log(10):.0f} patches,"
                " past any number: use a lower --quality or a smaller --patch-size"
            )
        if logarithm < -_ROUNDING:
            raise InputError(
                f"the law gives more than {quality} with a single patch: use a higher --quality"
            )
        return max(math.exp(logarithm), 1.0)


@dataclass(frozen=True)
class Fit:
    """A law, the measurements' range, and how well it held."""

    patch_size: int
    a: float
    b: float
    least_patches: float
    most_patches: float
    patches_per_image: float
    largest_error: float = 0.0
    """The farthest that a measured SSIM lies from the curve."""
    held_out_error: float = 0.0
    """The largest tier's SSIM as predicted from the other tiers, less its measured SSIM."""

    @property
    def law(self) -> Law:
        return Law(self.a, self.b)


@dataclass(frozen=True)
class StudyModel:
    fits: tuple[Fit, ...]
    """By rising patch size."""
    low_band_ssim: float | None = None
    """What the study's photos scored with no corpus at all."""

    @property
    def patches_per_image(self) -> float:
        """One figure for every size, since a photo holds nearly as many of each."""
        return sum(fit.patches_per_image for fit in self.fits) / len(self.fits)

    def nearest(self, size: float) -> Fit:
        return min(self.fits, key=lambda fit: abs(fit.patch_size - size))

    def behind(self, size: float) -> tuple[Fit, ...]:
        """The one or two fits from which the law at this size comes."""
        if self.nearest(size).patch_size == size:
            return (self.nearest(size),)
        self._require_two_sizes()
        pairs = list(pairwise(self.fits))
        return next((pair for pair in pairs if size < pair[1].patch_size), pairs[-1])

    def law(self, size: float) -> Law:
        """Between and beyond the measured sizes, the constants are linear in 1 / dimension.

        The paper's constants nearly are, and every direction then has an exact inverse.
        """
        small, *others = self.behind(size)
        if not others:
            return small.law
        large = others[0]
        share = (size**-2 - small.patch_size**-2) / (large.patch_size**-2 - small.patch_size**-2)
        return Law(small.a + share * (large.a - small.a), small.b + share * (large.b - small.b))

    def patch_size(self, patches: float, quality: float) -> float:
        """The largest size, not always a whole one, at which so many patches give the quality."""
        self._require_two_sizes()
        sizes = sorted({SMALLEST_PATCH, *(fit.patch_size for fit in self.fits), LARGEST_PATCH})
        denominators = {size: self.law(size).denominator(patches) for size in sizes}
        if all(denominators[fit.patch_size] <= 1 for fit in self.fits):
            raise InputError(
                f"{patches:g} patches is below the law's pole at every measured patch size, where"
                " a ln n + b <= 1 and it gives no quality: give more"
            )
        wanted = 1 / (1 - quality)
        spare = {
            size: 0.0 if math.isclose(value, wanted, rel_tol=_ROUNDING) else value - wanted
            for size, value in denominators.items()
        }
        for large, small in pairwise(sizes[::-1]):
            if not spare[large] or not spare[small]:
                return float(small if spare[large] else large)
            if spare[large] < 0 < spare[small]:
                share = spare[small] / (spare[small] - spare[large])
                return float((small**-2 + share * (large**-2 - small**-2)) ** -0.5)
        reach, fix = ("every", "higher") if spare[LARGEST_PATCH] > 0 else ("no", "lower")
        raise InputError(
            f"{patches:g} patches reach a quality of {quality} at {reach} patch size that the law"
            f" covers, {SMALLEST_PATCH} to {LARGEST_PATCH}: use a {fix} --quality"
        )

    def _require_two_sizes(self) -> None:
        if len(self.fits) < 2:
            size = self.fits[0].patch_size
            raise InputError(
                f"this model measured only {size}x{size} patches:"
                f" give --patch-size {size}, or run a study with more sizes"
            )


PAPER = StudyModel(
    tuple(
        Fit(size, a, b, least_patches=1e6, most_patches=1e12, patches_per_image=1e6)
        for size, a, b in (
            (4, 4.764, -49.205),
            (6, 1.469, -11.655),
            (8, 0.788, -5.609),
            (10, 0.508, -2.884),
        )
    )
)
"""Figure 10 of the paper: four photos, rebuilt from one to a million one-megapixel images."""
