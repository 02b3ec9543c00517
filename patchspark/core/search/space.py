"""The patches that a search ranges over."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow.compute as pc

from patchspark.core.search.features import Feature
from patchspark.core.search.queries import NO_IMAGE, Queries, QueryImage, block_count, query_blocks
from patchspark.corpus.columns import numbers_in, text_column
from patchspark.corpus.reader import ImageRecord
from patchspark.corpus.selection import Selection
from patchspark.engines.watchdog import within
from patchspark.errors import InputError
from patchspark.imaging.layout import patch_count
from patchspark.imaging.resize import fitted_size, shrink
from patchspark.options.search import MAX_K, MAX_MATCHES, SearchOptions


@dataclass(frozen=True)
class Space:
    """Every patch of the selected images, at the size at which each is searched."""

    selection: Selection
    options: SearchOptions

    @cached_property
    def _stored_sizes(self) -> np.ndarray:
        catalog = self.selection.catalog
        return np.column_stack([numbers_in(catalog[side]) for side in ("height", "width")])

    @cached_property
    def sizes(self) -> np.ndarray:
        """By image number, the height and width that are searched."""
        sizes, limit = self._stored_sizes.astype(np.int64), self.options.max_side
        for number in np.flatnonzero(sizes.max(axis=1) > (limit or np.inf)):
            sizes[number] = fitted_size(int(sizes[number, 0]), int(sizes[number, 1]), limit)
        return sizes

    @cached_property
    def scales(self) -> np.ndarray:
        """By image number, the searched size over the stored size."""
        return self.sizes.max(axis=1) / self._stored_sizes.max(axis=1)

    @cached_property
    def patch_counts(self) -> np.ndarray:
        return patch_count(self.sizes, self.options.patch_size)

    @cached_property
    def k(self) -> int:
        """The slots in a top-k table: k, or fewer if no more matches exist."""
        offered = np.minimum(self.patch_counts, min(self.options.per_source or 2**40, 2**40))
        return max(1, min(self.options.k, int(offered.sum())))

    def check_size(self, queries: int) -> None:
        """Refuse a result that would be past the limits."""
        if self.k > MAX_K:
            raise InputError(f"-k {self.options.k:,} is past the limit: use at most {MAX_K:,}")
        if queries * self.k > MAX_MATCHES:
            raise InputError(
                f"{queries:,} query patches times k = {self.k:,} is past the limit of"
                f" {MAX_MATCHES:,} matches: use fewer patches or a smaller -k"
            )

    def own_images(self, images: Sequence[QueryImage]) -> list[int]:
        """For each query image, the corpus image that it leaves out, or NO_IMAGE."""
        if self.options.include_self:
            return [NO_IMAGE] * len(images)
        ids = self.selection.catalog["image_id"]
        wanted = text_column([image.input.image_id() or "" for image in images])
        return [NO_IMAGE if n is None else n for n in pc.index_in(wanted, ids).to_pylist()]

    def block_count(self, images: Sequence[QueryImage]) -> int:
        return block_count(images, self.options, self.k)

    def blocks(self, images: Sequence[QueryImage]) -> Iterator[Queries]:
        return query_blocks(images, self.options, self.k, self.own_images(images))


def searched_pixels(image: ImageRecord, feature: Feature, options: SearchOptions) -> np.ndarray:
    """A corpus image, decoded, reduced and ready for `Feature.window`."""
    return within(
        options.image_timeout,
        lambda: feature.prepare(shrink(image.pixels(), options.max_side), image.source),
        f"stuck for {options.image_timeout:g} s on {image.source}, in decoding or in the feature:"
        " leave it out with --exclude, or raise --image-timeout",
    )
