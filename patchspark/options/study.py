"""What `study` measures, and what `predict` is asked."""

from dataclasses import dataclass

from patchspark.errors import InputError
from patchspark.options.fields import Options, option
from patchspark.options.search import LARGEST_PATCH, SMALLEST_PATCH, patch_sizes_option


@dataclass(frozen=True, kw_only=True)
class StudyOptions(Options):
    """The patch sizes and the amounts of data at which each query is rebuilt."""

    patch_sizes: tuple[int, ...] = patch_sizes_option(4, 6, 8, 10)
    tiers: tuple[int, ...] = option(
        (),
        "the numbers of images to rebuild from (default: 1 10 100 ... and all)",
        metavar="N",
        several=True,
        minimum=1,
    )
    repeats: int = option(
        1, "random orders of the images, for error bars", metavar="N", minimum=1, maximum=1000
    )
    include_self: bool = option(False, "also search the queries' own copies and near-copies")
    save_pictures: bool = option(False, "write every reconstruction as a PNG file")


@dataclass(frozen=True, kw_only=True)
class Question(Options):
    """Two of a patch size, an amount of data and a quality."""

    patch_size: float | None = option(
        None, "a patch's side in pixels", metavar="N", minimum=SMALLEST_PATCH, maximum=LARGEST_PATCH
    )
    patches: float | None = option(None, "patches in the corpus, as 1e12", metavar="N", minimum=1)
    images: float | None = option(None, "instead: images in the corpus", metavar="N", above=0)
    quality: float | None = option(None, "the SSIM of a reconstruction, below 1", metavar="Q")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.patches is not None and self.images is not None:
            raise InputError("--patches and --images say the same thing: give one")
        if (self.patch_size, self.patches or self.images, self.quality).count(None) != 1:
            raise InputError("give exactly two of --patch-size, --patches and --quality")
        if self.quality == 1:
            raise InputError(
                "a quality of 1 needs infinitely many patches, since the law only approaches it:"
                " use a --quality below 1, such as 0.95"
            )
        if self.quality is not None and not 0 < self.quality < 1:
            raise InputError(
                f"--quality is an SSIM, above 0 and below 1, such as 0.95; not {self.quality:g}"
            )
