"""Locality-sensitive hashing, with tables built for each image (Arietta and Lawrence, 2011).

Standard LSH gives every table the same bucket width. Adaptive LSH gives each its own, so that a
query in a crowded region is served by a narrow table and a rare one by a wide table.
"""

import math

import numpy as np

from patchspark.core.search.kernels.distance import Tile
from patchspark.core.search.kernels.hashing import SKETCH_BITS, HashFamily, hash_tile, hash_vectors
from patchspark.core.search.kernels.probing import build_tables, probe
from patchspark.core.search.matches import Matches
from patchspark.core.search.methods.base import Allowance, Effort
from patchspark.jit.system import now, round_up
from patchspark.options.search import SearchOptions

_PAPER_WIDTHS = (1.0, 5.0, 10.0, 40.0)
_STANDARD_WIDTH = 10.0
_FIRST_ROUND_DISTANCES = 32
_MOST_ROUNDS = 7


def table_widths(options: SearchOptions, dimensions: int) -> np.ndarray:
    """Each table's bucket width, narrowest first."""
    count = options.tables or len(_PAPER_WIDTHS)
    if options.widths:
        return np.sort(options.widths * (count if options.method == "lsh" else 1))
    schedule = _PAPER_WIDTHS if options.method == "adaptive-lsh" else (_STANDARD_WIDTH,)
    # Counted from the widest, which is the one that every query can rely on.
    steps = np.linspace(len(schedule) - 1, 0, count)[::-1]
    widths = np.exp(np.interp(steps, range(len(schedule)), np.log(schedule)))
    # An l1 distance is about sqrt(d) times the l2 one, and Cauchy's tails part near pairs more.
    return widths * (4 * math.sqrt(dimensions) if options.metric == "l1" else 1)


def hash_family(options: SearchOptions, dimensions: int) -> HashFamily:
    random = np.random.default_rng(options.seed)
    widths = table_widths(options, dimensions)
    shape = (len(widths), options.hashes)
    draw = random.standard_cauchy if options.metric == "l1" else random.standard_normal
    return HashFamily(
        draw((dimensions, round_up(max(math.prod(shape), SKETCH_BITS), 4))).astype(np.float32),
        (1 / widths).astype(np.float32),
        random.random(shape, np.float32),
        random.integers(-(2**31), 2**31, shape, np.int32) | np.int32(1),
    )


class LshSearcher:
    def __init__(self, vectors: np.ndarray, options: SearchOptions) -> None:
        self._vectors = vectors
        self._answers_all = options.method == "adaptive-lsh" and options.widths is None
        self._family = hash_family(options, vectors.shape[1])
        self._hashed = hash_vectors(vectors, self._family)

    def search(self, tile: Tile, matches: Matches, allowance: Allowance) -> Effort:
        """Visits the queries in growing rounds, so that a deadline leaves none unanswered."""
        patches = tile.rows * tile.cols
        budget = min(int(allowance.distances.max()), patches)
        rounds = int(np.clip(1 + math.log(budget / _FIRST_ROUND_DISTANCES, 4), 1, _MOST_ROUNDS))
        tables = build_tables(tile, hash_tile(tile, self._family), rounds)
        effort, started, spent = Effort(), now(), np.zeros_like(allowance.distances)
        for round_ in range(rounds):
            due = allowance.distances >> 2 * (rounds - 1 - round_)
            # Rounds differ a little from their planned sizes, which must not bind an ample budget.
            budgets = np.where(allowance.distances >= patches, 64 * patches, due - spent)
            stop_at = started + allowance.seconds if round_ else math.inf
            last_resort = self._answers_all and round_ == rounds - 1
            asked = (self._hashed, self._vectors, budgets, last_resort)
            distances, finished = probe(tile, tables, round_, *asked, stop_at, matches.table)
            effort.distances, spent = effort.distances + distances, due
            if not finished:
                effort.cut_short = True
                break
        effort.seconds = now() - started
        return effort
