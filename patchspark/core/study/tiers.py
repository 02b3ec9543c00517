"""Rebuilds photos from nested subsets of a corpus, searching each image once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from patchspark.core.reconstruct.mosaic import Mosaic, matched_bands
from patchspark.core.search.checkpoint import Checkpoints, ScanCheckpoint
from patchspark.core.search.features import groups_of
from patchspark.core.search.found import Found, Tally
from patchspark.core.search.identity import settings_identity
from patchspark.core.search.matches import Matches
from patchspark.core.search.queries import Queries, QueryImage, block_size
from patchspark.core.search.scan import scan
from patchspark.core.search.space import Space
from patchspark.core.study.fitting import LEAST_TIERS
from patchspark.engines.base import Engine
from patchspark.errors import InputError
from patchspark.storage.location import Location


def tier_sizes(space: Space, asked: Sequence[int], seed: int) -> list[int]:
    """The numbers of images in the tiers. Too few to fit and check the law are refused."""
    count = len(space.selection)
    powers = [10**exponent for exponent in range(len(str(count)))]
    tiers = sorted({min(tier, count) for tier in asked or [*powers, count]} - {0})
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

    engine: Engine
    space: Space
    images: Sequence[QueryImage]
    checkpoint_folder: Location | None = None

    def search(self, tiers: Sequence[int], seed: int) -> tuple[np.ndarray, Tally]:
        """By tier, each patch's nearest place. A tier searches only the images that it adds."""
        order, size = self.space.selection.shuffled(seed), self.space.options.patch_size
        blocks, tally = [], Tally()
        for queries in self.space.blocks(self.images):
            best, places = None, []
            for first, last in pairwise([0, *tiers]):
                label = f"{size}x{size} patches, images {first + 1:,} to {last:,}"
                found = self._scan(queries, order[first:last], best, label)
                best, tally = found.matches, tally + found.tally
                places.append(best.places[:, 0].copy())
            blocks.append(np.stack(places))
        return np.concatenate(blocks, axis=1), tally

    def _scan(
        self, queries: Queries, numbers: np.ndarray, start: Matches | None, label: str
    ) -> Found:
        inputs = [queries.vectors, numbers, *([start.places] if start else [])]
        saved = ScanCheckpoint(self._checkpoints, *inputs) if self._checkpoints else None
        space, engine = self.space, self.engine
        return scan(
            engine, space, queries, numbers=numbers, start=start, label=label, checkpoint=saved
        )

    @cached_property
    def _checkpoints(self) -> Checkpoints | None:
        def identity() -> object:
            return settings_identity(self.space.options), self.space.selection.fingerprint()

        return Checkpoints(self.checkpoint_folder, identity) if self.checkpoint_folder else None

    def mosaics(self, places: np.ndarray) -> Iterator[Mosaic]:
        """Each query rebuilt, in turn. Small queries share one pass over the winning images."""
        options = self.space.options
        owners = np.repeat(range(len(self.images)), [len(image.rows) for image in self.images])
        rows = np.concatenate([image.rows for image in self.images])
        cols = np.concatenate([image.cols for image in self.images])
        step, mosaic = block_size(3 * options.patch_size**2, 1), None
        for start in range(0, len(places), step):
            bands = matched_bands(self.engine, self.space, places[start : start + step])
            for group in groups_of(owners[start : start + step]):
                owner, after = owners[start + group[0]], start + group[-1] + 1
                mosaic = mosaic or Mosaic(self.images[owner].input.pixels(), options)
                mosaic.lay(rows[start + group], cols[start + group], bands[group])
                if after == len(owners) or owners[after] != owner:
                    yield mosaic
                    mosaic = None
