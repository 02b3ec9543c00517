"""The images that one job works on, and their division into partitions."""

import hashlib
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pyarrow as pa

from patchspark.corpus.reader import Partition, pixel_counts
from patchspark.storage.location import Location

_ENTRY_COLUMNS = ["image_id", "source", "width", "height", "file", "row_group", "row"]


@dataclass(frozen=True)
class Selection:
    """Images of one version of a corpus, in id order. An image's number is its row here."""

    corpus: Location
    version: int
    catalog: pa.Table
    """`image_id`, `source`, `width`, `height`; and `file`, `row_group`, `row` for the bytes."""

    def __len__(self) -> int:
        return int(self.catalog.num_rows)

    def take(self, numbers: np.ndarray) -> "Selection":
        """Some of the images, numbered afresh."""
        return replace(self, catalog=self.catalog.take(np.unique(numbers)))

    def fingerprint(self) -> str:
        """Equal for two selections exactly when they hold the same images."""
        return hashlib.sha256("".join(self.catalog["image_id"].to_pylist()).encode()).hexdigest()

    def shuffled(self, seed: int) -> np.ndarray:
        """The image numbers in a seeded order whose prefixes are the nested subsets.

        An image's place depends on its id and the seed alone, not on how it is stored.
        """
        ids = self.catalog["image_id"].to_pylist()
        keys = b"".join(hashlib.sha256(f"{seed}:{id_}".encode()).digest()[:8] for id_ in ids)
        return np.argsort(np.frombuffer(keys, ">u8"), kind="stable")

    def partitions(self, count: int, numbers: np.ndarray | None = None) -> list[Partition]:
        """At most `count` runs of neighbouring images, with about equal pixels in each.

        With `numbers`, only those images are included, and they keep their numbers.
        """
        numbers = np.arange(len(self)) if numbers is None else np.unique(numbers)
        if not len(numbers):
            return []
        entries = self.catalog.select(_ENTRY_COLUMNS).take(numbers)
        entries = entries.append_column("number", pa.array(numbers))
        entries = entries.sort_by([(key, "ascending") for key in ("file", "row_group", "row")])
        pixels = pixel_counts(entries)
        shares = ((np.cumsum(pixels) - pixels / 2) / pixels.sum() * count).astype(np.int64)
        cuts = [0, *(np.flatnonzero(np.diff(shares)) + 1), len(numbers)]
        # A slice would be pickled with the whole table behind it; `take` copies.
        return [Partition(self.corpus, entries.take(np.arange(*cut))) for cut in pairwise(cuts)]
