"""What `benchmark` compares, and on how much."""

from dataclasses import dataclass

from patchspark.errors import InputError
from patchspark.options.fields import Options, option
from patchspark.options.search import METHODS


@dataclass(frozen=True, kw_only=True)
class BenchmarkOptions(Options):
    """The sizes default to the protocol of Arietta and Lawrence (2011)."""

    patch_sizes: tuple[int, ...] = option(
        (6, 12),
        "patch sides",
        metavar="N",
        flag="--patch-size",
        several=True,
        minimum=2,
        maximum=32,
    )
    methods: tuple[str, ...] = option(
        METHODS,
        "the methods; exact always runs, as the truth",
        metavar="NAME",
        flag="--method",
        several=True,
        choices=METHODS,
    )
    eps_values: tuple[float, ...] = option(
        (0.0, 1.0, 3.0),
        "exact, kdtree: a row for each",
        metavar="E",
        flag="--eps",
        several=True,
        minimum=0,
    )
    deadlines: tuple[float, ...] = option(
        (0.02, 0.1, 0.5),
        "LSH: a row for each, with no budget",
        metavar="SECONDS",
        flag="--deadline",
        several=True,
        above=0,
    )
    budgets: tuple[int, ...] = option(
        (), "LSH: a row for each", metavar="N", flag="--budget", several=True, minimum=1
    )
    sample: int = option(1216, "random patches of each query image", metavar="N", minimum=1)
    images: int = option(100, "random corpus images", metavar="N", minimum=1)
    kdtree_images: int = option(
        3, "how many of them the kd-tree, which is slow, searches", metavar="N", minimum=1
    )
    side: int = option(
        512,
        "resize corpus images to this square; 0 leaves them as they are",
        metavar="PIXELS",
        minimum=0,
        maximum=4096,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.patch_sizes:
            raise InputError("--patch-size needs at least one size")
