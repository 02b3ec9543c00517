"""The second pass: matches carry only places, so their pixels are fetched afterwards."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from patchspark.core.search.features import Feature, groups_of
from patchspark.core.search.matches import from_place
from patchspark.core.search.space import Space, searched_pixels
from patchspark.corpus.reader import ImageRecord
from patchspark.engines.base import Engine
from patchspark.options.search import SearchOptions
from patchspark.scan.fold import map_corpus

Cut = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
"""From an image's pixels and some rows and columns, an array with an entry for each."""


@dataclass(frozen=True)
class _Cutter:
    cut: Cut
    options: SearchOptions
    corners: dict[int, tuple[np.ndarray, np.ndarray]]

    def __call__(self, image: ImageRecord) -> np.ndarray:
        pixels = searched_pixels(image, Feature(), self.options)
        return self.cut(pixels, *self.corners[image.number])


def gather(engine: Engine, space: Space, places: np.ndarray, cut: Cut) -> np.ndarray:
    """What `cut` makes of each of one or more places. Only their images are read."""
    distinct, repeats = np.unique(places, return_inverse=True)
    images, rows, cols = from_place(distinct)
    corners = {int(images[group[0]]): (rows[group], cols[group]) for group in groups_of(images)}
    cutter, numbers = _Cutter(cut, space.options, corners), np.array(list(corners))
    pieces = map_corpus(engine, cutter, space.selection, "Fetching pixels", numbers=numbers)
    return np.concatenate([pieces[number] for number in corners])[repeats]


def gather_patches(
    engine: Engine, space: Space, places: np.ndarray, feature: Feature
) -> np.ndarray:
    """The patches of a built-in feature at `places`: (places, size, size, channels)."""
    size = space.options.patch_size
    return gather(engine, space, places, partial(feature.patches, size=size))
