"""A candidate is a pair of pictures that is worth a look at their pixels."""

import numpy as np

CANDIDATE = np.dtype(
    [("first", np.int32), ("second", np.int32), ("promise", np.float32), ("matrix", "f4", (2, 3))]
)
"""The promise is about the number of matches. The matrix takes the first picture to the second."""

MOST_CANDIDATES = 8


def best_of_each(candidates: np.ndarray) -> np.ndarray:
    """Each first picture's best few, in order. Other transforms of a pair come after the rest."""
    candidates = candidates[candidates["first"] != candidates["second"]]
    first, second, promise = (candidates[name] for name in ("first", "second", "promise"))
    order = np.lexsort((*candidates["matrix"].reshape(-1, 6).T, -promise, second, first))
    candidates, first, second = candidates[order], first[order], second[order]
    repeats = places_in_runs(first.astype(np.int64) << 32 | second)
    order = np.lexsort((-candidates["promise"] / 4.0 ** repeats.clip(0, 8), first))
    return candidates[order[places_in_runs(first[order]) < MOST_CANDIDATES]]


def places_in_runs(keys: np.ndarray) -> np.ndarray:
    """For each of some sorted keys, how many equal ones come before it."""
    return np.arange(len(keys)) - np.searchsorted(keys, keys)
