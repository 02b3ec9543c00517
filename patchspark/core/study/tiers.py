"""Rebuilds photos from nested subsets of a corpus, searching each image once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from patchspark.core.reconstruct.mosaic import Mosaic, matched_bands
from patchspark.core.search.features import groups_of
from patchspark.core.search.fold import SearchFold
from patchspark.core.search.found import Tally
from patchspark.core.search.queries import QueryImage, block_size
from patchspark.core.search.space import Space
from patchspark.core.study.fitting import LEAST_TIERS
from patchspark.errors import InputError
from patchspark.scan.runner import Runner, megapixels


def tiers_up_to(count: int, asked: Sequence[int]) -> list[int]:
    """The tiers that were asked for, or else powers of ten and the whole."""
    powers = [10**exponent for exponent in range(len(str(count)))]
    return sorted({min(tier, count) for tier in asked or [*powers, count]} - {0})


def tier_sizes(space: Space, asked: Sequence[int], seed: int) -> list[int]:
    """The numbers of images in the tiers. Too few to fit and check the law are refused."""
    count = len(space.selection)
    tiers = tiers_up_to(count, asked)
    if len(tiers) < LEAST_TIERS:
        raise InputError(
            f"a study needs at least three tiers, and {count:,} images give {len(tiers)}"
            f" ({', '.join(map(str, tiers)) or 'none'}): use more than 10 images, or name three"
            " with --tiers"
        )
    if len(set(tier_patches(space, tiers, seed)) - {0}) < LEAST_TIERS:
        size = space.options.patch_size
        raise InputError(
            f"fewer than three tiers add an image as large as the {size}x{size} patch:"
            " use a smaller --patch-size, or other --tiers"
        )
    return tiers


def tier_patches(space: Space, tiers: Sequence[int], seed: int) -> list[int]:
    totals = np.cumsum(space.patch_counts[space.selection.shuffled(seed)])
    return [int(totals[tier - 1]) for tier in tiers]


@dataclass(frozen=True)
class Rebuilder:
    """The queries at one patch size. A row of places has an entry for each of their patches."""

    runner: Runner
    space: Space
    images: Sequence[QueryImage]

    def search(self, tiers: Sequence[int], seed: int) -> tuple[np.ndarray, Tally]:
        """By tier, each patch's nearest place. A tier searches only the images that it adds."""
        space, order = self.space, self.space.selection.shuffled(seed)
        blocks, tally = [], Tally()
        for queries in space.blocks(self.images):
            best, places = None, []
            for first, last in pairwise([0, *tiers]):
                fold = SearchFold(queries, space.options, space.k, best)
                found = self.runner.fold(fold, space.selection, numbers=order[first:last])
                best, tally = found.matches, tally + found.tally
                places.append(best.places[:, 0].copy())
            blocks.append(np.stack(places))
        return np.concatenate(blocks, axis=1), tally

    def megapixels(self, images: int, seed: int) -> float:
        """The size of a `search` whose largest tier has this many images."""
        chosen = self.space.selection.shuffled(seed)[:images]
        return self.space.block_count(self.images) * megapixels(self.space.selection, chosen)

    def mosaics(self, places: np.ndarray) -> Iterator[Mosaic]:
        """Each query rebuilt, in turn. Small queries share one pass over the winning images."""
        options = self.space.options
        owners = np.repeat(range(len(self.images)), [len(image.rows) for image in self.images])
        rows = np.concatenate([image.rows for image in self.images])
        cols = np.concatenate([image.cols for image in self.images])
        step, mosaic = block_size(3 * options.patch_size**2, 1), None
        for start in range(0, len(places), step):
            bands = matched_bands(self.runner, self.space, places[start : start + step])
            for group in groups_of(owners[start : start + step]):
                owner, after = owners[start + group[0]], start + group[-1] + 1
                mosaic = mosaic or Mosaic(self.images[owner].input.pixels(), options)
                mosaic.lay(rows[start + group], cols[start + group], bands[group])
                if after == len(owners) or owners[after] != owner:
                    yield mosaic
                    mosaic = None
