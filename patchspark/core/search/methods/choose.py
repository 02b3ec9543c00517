"""From options to a searcher. A method is imported only when it is used."""

import math
import pkgutil
from importlib.util import find_spec

import numpy as np

from patchspark.core.search.methods.base import Searcher
from patchspark.errors import InputError
from patchspark.options.search import LSH_DEADLINE, SearchOptions

_SEARCHERS = {
    ("exact", "l2"): "exact:ExactSearcher",
    ("exact", "l1"): "manhattan:ManhattanSearcher",
    ("kdtree", "l2"): "kdtree:KdTreeSearcher",
    ("kdtree", "l1"): "kdtree:KdTreeSearcher",
    ("lsh", "l2"): "lsh:LshSearcher",
    ("lsh", "l1"): "lsh:LshSearcher",
    ("adaptive-lsh", "l2"): "lsh:LshSearcher",
    ("adaptive-lsh", "l1"): "lsh:LshSearcher",
}

_PATCHES_PER_LSH_DISTANCE = 2000
"""Divided by the patch size, since larger patches need more candidates for the same accuracy."""
_LEAST_LSH_BUDGET = 256


def searcher_for(vectors: np.ndarray, options: SearchOptions) -> Searcher:
    name = _SEARCHERS[options.method, options.metric]
    if options.device == "cuda":
        if not find_spec("torch"):
            raise InputError("--device cuda needs torch: install the extra, patchspark[gpu]")
        name = "gpu:TorchSearcher"
    return pkgutil.resolve_name(f"{__package__}.{name}")(vectors, options)


def limits_of(options: SearchOptions, patches: int) -> tuple[int | None, float]:
    """The budget and the deadline for an image with this many patches."""
    budget = options.budget and min(options.budget, 2**40)
    if not options.uses_lsh:
        return budget, options.deadline or math.inf
    usual = max(
        patches * max(options.patch_size, 6) // _PATCHES_PER_LSH_DISTANCE,
        4 * options.k,
        _LEAST_LSH_BUDGET,
    )
    return budget or min(usual, 2**40), options.deadline or LSH_DEADLINE
