"""The second pass: matches carry only places, so their pixels are fetched afterwards."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from patchspark.core.search.features import Feature, groups_of
from patchspark.core.search.matches import from_place, to_place
from patchspark.core.search.space import Space, searched_pixels
from patchspark.corpus.reader import ImageRecord
from patchspark.errors import InputError
from patchspark.options.search import SearchOptions
from patchspark.scan.runner import Runner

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


def gather(runner: Runner, space: Space, places: np.ndarray, cut: Cut) -> np.ndarray:
    """What `cut` makes of each of one or more places. Only their images are read."""
    distinct, repeats = np.unique(places, return_inverse=True)
    images, rows, cols = from_place(distinct)
    corners = {int(images[group[0]]): (rows[group], cols[group]) for group in groups_of(images)}
    cutter, numbers = _Cutter(cut, space.options, corners), np.array(list(corners))
    pieces = runner.map(cutter, space.selection, "Fetching pixels", numbers=numbers)
    return np.concatenate([pieces[number] for number in corners])[repeats]


def matched_pixels(runner: Runner, space: Space, rows: pa.Table) -> np.ndarray:
    """The pixels of each row of a table of matches, shape (rows, size, size, 3)."""
    size = space.options.patch_size
    if not len(rows):
        return np.empty((0, size, size, 3), np.float32)
    ids = rows["image_id"].cast(pa.string())
    numbers = pc.index_in(ids, space.selection.catalog["image_id"])
    if numbers.null_count:
        missing = rows["source" if "source" in rows.schema.names else "image_id"]
        where = space.selection.corpus
        raise InputError(f"{missing.filter(numbers.is_null())[0]} is not in the corpus at {where}")
    images = numbers.to_numpy()
    corners = np.column_stack([rows[axis].to_numpy() for axis in ("row", "col")])
    inside = (corners >= 0).all() and (corners + size <= space.sizes[images]).all()
    if not (inside and np.allclose(space.scales[images], rows["scale"].to_numpy())):
        raise InputError("these matches need the options, patch_size and max_side, of their search")
    return gather_patches(runner, space, to_place(images, *corners.T), Feature())


def gather_patches(
    runner: Runner, space: Space, places: np.ndarray, feature: Feature
) -> np.ndarray:
    """The patches of a built-in feature at `places`: (places, size, size, channels)."""
    size = space.options.patch_size
    return gather(runner, space, places, partial(feature.patches, size=size))
