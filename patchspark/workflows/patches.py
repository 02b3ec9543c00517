"""Search from Python with arrays of patches, and fetch the pixels of matches."""

import time
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from patchspark.core.search.features import Feature
from patchspark.core.search.gather import gather_patches
from patchspark.core.search.matches import to_place
from patchspark.core.search.queries import Queries, block_size
from patchspark.core.search.rows import match_rows, plain
from patchspark.core.search.run import SearchRun
from patchspark.core.search.space import Space
from patchspark.corpus.table import select
from patchspark.engines.start import EngineLike, start_engine
from patchspark.errors import InputError
from patchspark.imaging.decode import to_float
from patchspark.imaging.inputs import ImageLike, one_input
from patchspark.options.search import SearchOptions
from patchspark.options.subset import Subset
from patchspark.storage.location import PathLike


def feature_planes(image: ImageLike, options: SearchOptions = SearchOptions()) -> np.ndarray:
    """The image as `options.feature` sees it: float32, shape (height, width, channels)."""
    given = one_input(image)
    return Feature.of(options).planes(given.pixels(), given.label)


def search_patches(
    patches: np.ndarray,
    *,
    corpus: PathLike,
    feature: str = "rgb",
    options: SearchOptions = SearchOptions(),
    subset: Subset = Subset(),
    engine: EngineLike = None,
) -> pa.Table:
    """The nearest corpus patches to an array of shape (patches, size, size[, channels]).

    A patch alone has no high band, so `feature` says what the array holds: pixels by default, or
    else patches cut from `feature_planes`. It and the array's size override those in `options`.
    The table's `query` column is the index into `patches`.
    """
    started = time.time()
    patches = np.asarray(patches)
    if patches.ndim not in (3, 4) or patches.shape[1] != patches.shape[2] or not patches.size:
        raise InputError(f"patches have shape {patches.shape}: give (n, size, size[, channels])")
    if patches.dtype not in (np.uint8, np.uint16) and patches.dtype.kind != "f":
        raise InputError(f"patches are {patches.dtype}: give uint8, uint16 or floats")
    largest = np.abs([patches.min(), patches.max()]).max() if patches.dtype.kind == "f" else 0
    if not largest <= (1e12 if ":" in feature else 4):
        raise InputError("patches have values far outside [0, 1], or NaN: scale them to [0, 1]")
    if options.feature not in (feature, SearchOptions.feature):
        raise InputError(f"pass feature={options.feature!r} to say what the patches hold")
    options = replace(options, feature=feature, patch_size=patches.shape[1])
    space, compared = Space(select(corpus, subset), options), Feature.of(options)
    run, length = SearchRun(space, len(patches), started), block_size(patches[0].size, space.k)
    blocks = []
    with start_engine(engine, space.selection.corpus) as running:
        for first in range(0, len(patches), length):
            vectors = compared.vectors(to_float(patches[first : first + length]))
            queries = Queries.of_vectors(vectors, first)
            blocks.append(match_rows(space, queries, run.scan(running, queries), None))
    run.summary()
    return plain(pa.concat_tables(blocks))


def fetch_patches(
    matches: pa.Table,
    *,
    corpus: PathLike,
    options: SearchOptions = SearchOptions(),
    engine: EngineLike = None,
) -> np.ndarray:
    """The pixels of each row of `matches`: floats in [0, 1], shape (rows, size, size, 3).

    `options` gives the `patch_size` and the `max_side` that were searched.
    """
    space, size = Space(select(corpus, Subset()), options), options.patch_size
    if not len(matches):
        return np.empty((0, size, size, 3), np.float32)
    numbers = pc.index_in(matches["image_id"], space.selection.catalog["image_id"])
    if numbers.null_count:
        missing = matches["source"].filter(numbers.is_null())[0]
        raise InputError(f"{missing} is not in the corpus at {space.selection.corpus}")
    images = numbers.to_numpy()
    corners = np.column_stack([matches[axis].to_numpy() for axis in ("row", "col")])
    inside = (corners >= 0).all() and (corners + size <= space.sizes[images]).all()
    if not (inside and np.allclose(space.scales[images], matches["scale"].to_numpy())):
        raise InputError("these matches need the options, patch_size and max_side, of their search")
    with start_engine(engine, space.selection.corpus) as running:
        return gather_patches(running, space, to_place(images, *corners.T), Feature())
