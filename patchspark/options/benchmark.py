"""What `benchmark` compares, and on how much."""

from dataclasses import dataclass

from patchspark.options.fields import Options, option
from patchspark.options.search import METHODS, patch_sizes_option

USUAL_EPS = {"exact": (0.1, 0.3, 1.0), "kdtree": (0.0, 3.0, 10.0)}
"""The kd-tree stays far closer to the truth than its bound allows, so it is swept farther."""
_USUAL_EPS_TEXT = "; ".join(f"{name} {' '.join(map(str, eps))}" for name, eps in USUAL_EPS.items())


@dataclass(frozen=True, kw_only=True)
class BenchmarkOptions(Options):
    """The sizes default to the protocol of Arietta and Lawrence (2011)."""

    patch_sizes: tuple[int, ...] = patch_sizes_option(6, 12)
    methods: tuple[str, ...] = option(
        METHODS,
        "the methods; exact always runs, as the truth",
        metavar="NAME",
        flag="--method",
        several=True,
        choices=METHODS,
    )
    eps_values: tuple[float, ...] = option(
        (),
        f"a row for each (default: {_USUAL_EPS_TEXT})",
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
        (256, 4096), "LSH: a row for each", metavar="N", flag="--budget", several=True, minimum=1
    )
    sample: int = option(1216, "random patches of each query image", metavar="N", minimum=1)
    images: int = option(100, "random corpus images", metavar="N", minimum=1)
    kdtree_sample: int = option(
        16, "--sample for the kd-tree, which is slow; its times are scaled", metavar="N", minimum=1
    )
    kdtree_images: int = option(2, "--images for the kd-tree", metavar="N", minimum=1)
    side: int = option(
        512,
        "resize corpus images to this square; 0 leaves them as they are",
        metavar="PIXELS",
        minimum=0,
        maximum=4096,
    )
