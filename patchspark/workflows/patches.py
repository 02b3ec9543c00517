"""Search from Python with arrays of patches, and fetch the pixels of matches."""

import time
from dataclasses import replace

import numpy as np
import pyarrow as pa

from patchspark.core.search.features import Feature
from patchspark.core.search.gather import matched_pixels
from patchspark.core.search.queries import Queries, block_size
from patchspark.core.search.rows import match_rows, plain, settings_of
from patchspark.core.search.run import SearchRun
from patchspark.core.search.space import Space
from patchspark.corpus.table import select
from patchspark.engines.start import EngineLike
from patchspark.errors import InputError
from patchspark.imaging.decode import to_float
from patchspark.imaging.inputs import ImageLike, one_input
from patchspark.options.search import SearchOptions
from patchspark.options.subset import Subset
from patchspark.scan.runner import start_runner
from patchspark.storage.location import PathLike


def feature_planes(image: ImageLike, options: SearchOptions = SearchOptions()) -> np.ndarray:
    """The image as a feature sees it: float32, shape (height, width, channels).

    >>> patchspark.feature_planes("cat.jpg", feature="gray").shape[2]
    1
    """
    given = one_input(image)
    return Feature.of(options).planes(given.pixels(), given.label)


def search_patches(
    patches: np.ndarray,
    *,
    corpus: PathLike,
    options: SearchOptions = SearchOptions(),
    subset: Subset = Subset(),
    engine: EngineLike = None,
) -> pa.Table:
    """The nearest corpus patches to an array of shape (patches, size, size[, channels]).

    A patch alone has no high band, so `feature` says what the array holds: pixels (`rgb`) unless
    one is named, and else patches cut from `feature_planes`. The array gives the patch size. The
    table's `query` column is the index into `patches`.

    >>> patches = patchspark.feature_planes("cat.jpg")[None, 100:108, 100:108]
    >>> patchspark.search_patches(patches, corpus="corpus", feature="highband", k=5).num_rows
    5
    """
    started = time.time()
    patches = np.asarray(patches)
    if patches.ndim not in (3, 4) or patches.shape[1] != patches.shape[2] or not patches.size:
        raise InputError(f"patches have shape {patches.shape}: give (n, size, size[, channels])")
    if patches.dtype not in (np.uint8, np.uint16) and patches.dtype.kind != "f":
        raise InputError(f"patches are {patches.dtype}: give uint8, uint16 or floats")
    largest = np.abs([patches.min(), patches.max()]).max() if patches.dtype.kind == "f" else 0
    if not largest <= (1e12 if options.has_own_feature else 4):
        raise InputError("patches have values far outside [0, 1], or NaN: scale them to [0, 1]")
    feature = options.feature if options.is_feature_chosen else "rgb"
    options = replace(options, feature=feature, patch_size=patches.shape[1])
    space, compared = Space(select(corpus, subset), options), Feature.of(options)
    space.check_size(len(patches))
    run, length = SearchRun(space, started), block_size(patches[0].size, space.k)
    starts, blocks = range(0, len(patches), length), []
    with start_runner(engine, space.selection.corpus) as runner, run.job(runner, len(starts)):
        for first in starts:
            vectors = compared.vectors(to_float(patches[first : first + length]))
            queries = Queries.of_vectors(vectors, first)
            matches = run.count(runner, runner.fold(run.fold(queries), space.selection))
            blocks.append(match_rows(space, queries, matches, None))
    run.summary(runner)
    return plain(pa.concat_tables(blocks))


def fetch_patches(
    matches: pa.Table,
    *,
    corpus: PathLike,
    patch_size: int | None = None,
    max_side: int | None = None,
    options: SearchOptions | None = None,
    engine: EngineLike = None,
) -> np.ndarray:
    """The pixels of each row of `matches`: floats in [0, 1], shape (rows, size, size, 3).

    A table of matches carries its `patch_size` and `max_side`, also when it is filtered or read
    from its file. Give them only for one that has lost them, as by passing through pandas.

    >>> result = patchspark.search("cat.jpg", corpus="corpus", k=2, patch_size=12, sample=4)
    >>> patchspark.fetch_patches(result.matches[:3], corpus="corpus").shape
    (3, 12, 12, 3)
    """
    matches = matches if isinstance(matches, pa.Table) else pa.table(matches)
    if carried := settings_of(matches):
        size = carried["patch_size"]
        if patch_size not in (None, size):
            raise InputError(f"these matches are of {size}x{size} patches: drop --patch-size")
        options = SearchOptions(patch_size=size, max_side=carried["max_side"])
    elif patch_size or max_side or not options:
        if not patch_size:
            raise InputError("this table has lost its settings: give its search's --patch-size")
        options = SearchOptions(patch_size=patch_size, max_side=max_side)
    space = Space(select(corpus, Subset()), options)
    with start_runner(engine, space.selection.corpus) as runner:
        return matched_pixels(runner, space, matches)
