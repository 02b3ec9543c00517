"""From options to a searcher. A method is imported only when it is used."""

import math
import pkgutil

import numpy as np

from patchspark.core.search.methods.base import Searcher
from patchspark.options.search import LSH_DEADLINE, SearchOptions

_SEARCHERS = {
    ("exact", "l2"): "exact:ExactSearcher",
    ("exact", "l1"): "direct:DirectSearcher",
    ("kdtree", "l2"): "kdtree:KdTreeSearcher",
    ("kdtree", "l1"): "kdtree:KdTreeSearcher",
    ("lsh", "l2"): "lsh:LshSearcher",
    ("lsh", "l1"): "lsh:LshSearcher",
    ("adaptive-lsh", "l2"): "lsh:LshSearcher",
    ("adaptive-lsh", "l1"): "lsh:LshSearcher",
}

_FEW_SAMPLES = 3072
"""Queries with no more samples than this in all are compared directly: coding would cost more."""

_PATCHES_PER_LSH_DISTANCE = 2000
"""Divided by the patch size, since larger patches need more candidates for the same accuracy."""
_LEAST_LSH_BUDGET = 256


def searcher_for(vectors: np.ndarray, options: SearchOptions) -> Searcher:
    name = _SEARCHERS[options.method, options.metric]
    if options.is_plain_l2 and vectors.size <= _FEW_SAMPLES:
        name = "direct:DirectSearcher"
    return pkgutil.resolve_name(f"{__package__}.{name}")(vectors, options)


def seconds_per_pixel(vectors: np.ndarray, options: SearchOptions) -> float:
    """Roughly what one core takes to search, apart from decoding and the feature."""
    if options.is_plain_l2 and vectors.size <= _FEW_SAMPLES:
        return 3e-9 + 8e-12 * vectors.size
    usual = 25e-9 + 0.3e-12 * vectors.size
    return usual if (options.method, options.metric) == ("exact", "l2") else 15 * usual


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
