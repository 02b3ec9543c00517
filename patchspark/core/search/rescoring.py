"""Checks stored matches against the pixels, for a result that was written without checksums."""

from dataclasses import dataclass

import numpy as np

from patchspark.core.search.features import Feature, groups_of
from patchspark.core.search.kernels.distance import Tile, score_pairs
from patchspark.core.search.matches import Matches, from_place
from patchspark.core.search.queries import Queries
from patchspark.core.search.space import Space, searched_pixels
from patchspark.corpus.reader import ImageRecord
from patchspark.options.search import SearchOptions
from patchspark.scan.runner import Runner

_PATCHES_AT_ONCE = 4096


def are_true(runner: Runner, space: Space, queries: Queries, matches: Matches) -> bool:
    """Whether each match lies at exactly the distance that it claims."""
    query, places = np.nonzero(matches.found)[0], matches.places[matches.found]
    images, rows, cols = from_place(places)
    if (images < 0).any() or (images >= len(space.sizes)).any():
        return False
    if (np.column_stack([rows, cols]) + space.options.patch_size > space.sizes[images]).any():
        return False
    claims = np.rec.fromarrays([query, rows, cols, matches.distances[matches.found]])
    by_image = {int(images[group[0]]): claims[group] for group in groups_of(images)}
    check, numbers = _Check(space.options, queries.vectors, by_image), np.array(list(by_image), int)
    label = "Checking the earlier matches"
    return all(runner.map(check, space.selection, label, numbers=numbers).values())


@dataclass(frozen=True)
class _Check:
    options: SearchOptions
    vectors: np.ndarray
    claims: dict[int, np.ndarray]

    def __call__(self, image: ImageRecord) -> bool:
        feature, size = Feature.of(self.options), self.options.patch_size
        prepared, claims = searched_pixels(image, feature, self.options), self.claims[image.number]
        floor, manhattan = feature.floor(self.vectors.shape[1]), self.options.metric == "l1"
        for first in range(0, len(claims), _PATCHES_AT_ONCE):
            query, rows, cols, claimed = (
                claims[name][first : first + _PATCHES_AT_ONCE] for name in claims.dtype.names or ()
            )
            # The patches stand in one column, which is a tile one patch wide.
            column = np.concatenate(feature.patches(prepared, rows, cols, size))
            tile = Tile(column, size, len(column) - size + 1, 1, 64, 0, floor, manhattan)
            pairs, scored = np.arange(len(query)), Matches.empty(len(query), 1)
            score_pairs(tile, pairs * size * tile.pitch, self.vectors[query], pairs, scored.table)
            if not np.array_equal(scored.distances[:, 0], claimed):
                return False
        return True
