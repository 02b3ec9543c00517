"""What a search looks for, and how."""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from patchspark.errors import InputError
from patchspark.options.fields import Options, option
from patchspark.options.subset import seed_option

FEATURES = ("highband", "rgb", "gray", "normalized", "normalized-gray")
METHODS = ("exact", "lsh", "adaptive-lsh", "kdtree")
SMALLEST_PATCH, LARGEST_PATCH = 2, 32
LSH_DEADLINE = 10.0
DEFAULT_SAMPLE = 1024
MAX_K = 100_000
"""The most matches that one query may keep. A larger k is fine if the corpus has fewer patches."""
MAX_MATCHES = 2_000_000_000
"""The most rows in one result: queries times k."""


class _Unchosen(str):
    """A default that can be told from the same word, typed."""


def whole_numbers(text: str) -> tuple[int, ...]:
    try:
        return tuple(int(part) for part in text.split(","))
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not whole numbers with commas") from None


def numbers(text: str) -> tuple[float, ...]:
    return tuple(float(part) for part in text.split(","))


def patch_sizes_option(*default: int) -> tuple[int, ...]:
    """For the verbs that compare several patch sizes."""
    limits = {"minimum": SMALLEST_PATCH, "maximum": LARGEST_PATCH, "needs_one": True}
    return option(default, "patch sides", metavar="N", flag="--patch-size", several=True, **limits)


@dataclass(frozen=True, kw_only=True)
class SearchOptions(Options):
    """The patches, the distance between them, and the method that finds the nearest."""

    patch_size: int = option(
        6,
        "a patch's side in pixels",
        metavar="N",
        minimum=SMALLEST_PATCH,
        maximum=LARGEST_PATCH,
        advice="to find a larger region, such as a logo, use `patchspark audit --region`",
    )
    k: int = option(100, "matches for each query patch", metavar="N", flag="-k", minimum=1)
    feature: str | Callable[[Any], Any] = option(
        _Unchosen("highband"),
        f"what is compared: {', '.join(FEATURES)}, or module:function",
        metavar="NAME",
        parse=str,
    )
    metric: str = option("l2", "the distance", choices=("l2", "l1"))
    sigma: float = option(
        4.0, "the width of the blur that the high band removes", metavar="S", above=0, maximum=64
    )
    per_source: int | None = option(
        None, "at most N matches from one image for each query patch", metavar="N", minimum=1
    )
    include_self: bool = option(False, "also search an image with the same bytes as the query")
    max_side: int | None = option(
        None, "first reduce corpus images to this longest side", metavar="PIXELS", minimum=2
    )
    method: str = option("exact", "how to search", choices=METHODS)
    eps: float = option(
        0.0, "exact, kdtree: accept matches within (1 + E) of the best", metavar="E", minimum=0
    )
    deadline: float | None = option(
        None,
        f"search time for each image (default: {LSH_DEADLINE:g} for LSH, else none)",
        metavar="SECONDS",
        above=0,
    )
    budget: int | None = option(
        None,
        "distances for each query in each image (default: by image size for LSH, else none)",
        metavar="N",
        minimum=1,
    )
    hashes: int = option(
        20, "LSH: hash functions in a table (K)", metavar="K", minimum=1, maximum=64
    )
    tables: int | None = option(
        None, "LSH: tables (default: 4, or one for each width)", metavar="L", minimum=1, maximum=64
    )
    widths: tuple[float, ...] | None = option(
        None,
        "LSH: bucket widths (default: 1,5,10,40 for adaptive-lsh, 10 for lsh)",
        metavar="W,...",
        parse=numbers,
        above=0,
    )
    seed: int = seed_option()
    device: str = option(
        "auto",
        "where exact l2 search runs; auto takes a GPU if the job is large",
        choices=("auto", "cpu", "cuda"),
    )
    image_timeout: float = option(
        600.0, "fail if one image's decoding or feature takes longer", metavar="SECONDS", above=0
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.feature not in FEATURES and not self.has_own_feature:
            known = ", ".join(FEATURES)
            raise InputError(f"--feature must be {known} or module:function, not {self.feature!r}")
        if self.eps and self.uses_lsh:
            raise InputError(
                f"{self.method} does not support --eps: use --budget, or --method exact"
            )
        if self.device == "cuda" and not self.is_plain_l2:
            raise InputError("--device cuda supports only --method exact, l2 and no --budget")
        if self.widths is not None:
            self._check_widths(len(self.widths))

    def _check_widths(self, count: int) -> None:
        if self.method == "lsh" and count != 1:
            raise InputError("lsh has one width: give one, or use --method adaptive-lsh")
        if self.method == "adaptive-lsh" and not (count and self.tables in (None, count)):
            raise InputError("adaptive-lsh needs one width for each table: drop --tables")

    @property
    def has_own_feature(self) -> bool:
        """Whether the feature is a function of the user's."""
        return callable(self.feature) or (isinstance(self.feature, str) and ":" in self.feature)

    @property
    def is_feature_chosen(self) -> bool:
        return not isinstance(self.feature, _Unchosen)

    @property
    def uses_lsh(self) -> bool:
        return self.method.endswith("lsh")

    @property
    def is_plain_l2(self) -> bool:
        """Whether it is exact Euclidean search with no budget, which has several kernels."""
        return self.method == "exact" and self.metric == "l2" and self.budget is None

    @property
    def is_exact(self) -> bool:
        """Whether the result is the true one, provided that no deadline strikes."""
        return not (self.uses_lsh or self.eps or self.budget)


@dataclass(frozen=True, kw_only=True)
class QueryOptions(Options):
    """Which patches of each query image to search for."""

    sample: int | None = option(
        None, f"N distinct random patches (default: {DEFAULT_SAMPLE})", metavar="N", minimum=1
    )
    stride: int | None = option(None, "instead: a grid, every S pixels", metavar="S", minimum=1)
    at: tuple[tuple[int, ...], ...] = option(
        (), "instead: the patch with this top-left pixel", metavar="ROW,COL", parse=whole_numbers
    )
    region: tuple[int, ...] | None = option(
        None,
        "only patches inside this box, which excludes its bottom and right",
        metavar="TOP,LEFT,BOTTOM,RIGHT",
        parse=whole_numbers,
        minimum=0,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if sum(map(bool, (self.sample, self.stride, self.at))) > 1:
            raise InputError("--sample, --stride and --at exclude each other: give one")
        if len(self.at) == 2 and not hasattr(self.at[0], "__len__"):
            object.__setattr__(self, "at", (self.at,))
        if any(not hasattr(corner, "__len__") or len(corner) != 2 for corner in self.at):
            raise InputError("--at takes ROW,COL; from Python, a (row, col) pair or a list of them")
        if self.region is not None and len(self.region) != 4:
            raise InputError("--region takes TOP,LEFT,BOTTOM,RIGHT")
