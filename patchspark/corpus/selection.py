"""The images that one job works on, and their division into partitions."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from patchspark.corpus.columns import id_keys, id_prefixes, integers, no_rows, take_rows
from patchspark.corpus.names import image_names
from patchspark.corpus.reader import Partition, pixel_counts, storage_order
from patchspark.corpus.schema import NAMES
from patchspark.storage.location import Location

_ENTRY_COLUMNS = {"image_id", "source", "width", "height", "file", "row_group", "row", "item"}


@dataclass(frozen=True)
class Selection:
    """Images of one version of a corpus, in id order. An image's number is its row here."""

    corpus: Location
    version: int | None
    """None for a plain folder."""
    catalog: pa.Table
    """Rows of `schema.CATALOG`."""
    read_names: Callable[[], pa.Table] | None = field(default=None, repr=False, compare=False)
    """Gives the names that were selected, if there may be others than each image's `source`."""
    failures: Sequence[tuple[str, str]] = ()
    """The files of a plain folder that could not be read, each with the reason."""

    @property
    def provenance(self) -> dict[str, Any]:
        """What a `run.json` records about the images that were read."""
        return {"corpus": str(self.corpus), "corpus_version": self.version}

    def names(self, *columns: str) -> pa.Table:
        """`image_id` and `name`, for every selected name. In id order, each `source` first.

        `path` and `metadata` may be asked for too.
        """
        names = self.read_names() if self.read_names else image_names(self.catalog, no_rows(NAMES))
        names = names.select(["image_id", "name", *columns])
        return names.filter(pc.is_in(names["image_id"], self.catalog["image_id"]))

    def __len__(self) -> int:
        return int(self.catalog.num_rows)

    def take(self, numbers: np.ndarray) -> "Selection":
        """Some of the images, numbered afresh."""
        return replace(self, catalog=take_rows(self.catalog, np.unique(numbers)))

    def having(self, ids: pa.ChunkedArray) -> "Selection":
        """Those of the images that have one of the ids, numbered afresh."""
        return replace(self, catalog=self.catalog.filter(pc.is_in(self.catalog["image_id"], ids)))

    def fingerprint(self) -> str:
        """Equal for two selections exactly when they hold the same images."""
        return hashlib.sha256(id_prefixes(self.catalog["image_id"], 32)).hexdigest()

    def shuffled(self, seed: int) -> np.ndarray:
        """The image numbers in a seeded order whose prefixes are the nested subsets.

        An image's place depends on its id and the seed alone, not on how it is stored.
        """
        salt = np.frombuffer(hashlib.sha256(str(seed).encode()).digest(), "<u8")
        keys = (id_keys(self.catalog["image_id"]) ^ salt[0]) * (salt[1] | np.uint64(1))
        return np.argsort(keys)

    def partitions(self, count: int, numbers: np.ndarray | None = None) -> list[Partition]:
        """At most `count` runs of neighbouring images, with about equal pixels in each.

        With `numbers`, only those images are included, and they keep their numbers.
        """
        entries = self.catalog.select([c for c in self.catalog.column_names if c in _ENTRY_COLUMNS])
        entries = entries.append_column("number", integers(np.arange(len(self))))
        if numbers is not None:
            entries = take_rows(entries, np.unique(numbers))
        if not len(entries):
            return []
        order = storage_order(entries)
        pixels = pixel_counts(entries)[order]
        shares = ((np.cumsum(pixels) - pixels / 2) / pixels.sum() * count).astype(np.int64)
        cuts = [0, *(np.flatnonzero(np.diff(shares)) + 1), len(entries)]
        # A slice would be pickled with the whole table behind it; taking rows copies them.
        return [Partition(self.corpus, take_rows(entries, order[a:b])) for a, b in pairwise(cuts)]
