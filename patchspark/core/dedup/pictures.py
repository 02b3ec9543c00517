"""The pictures of one run, which come from one collection or several, under one numbering."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from patchspark.corpus.columns import numbers_in
from patchspark.corpus.reader import Partition
from patchspark.corpus.selection import Selection

Places = Sequence[tuple[int, Partition]]
"""Where some pictures are stored. Each partition comes with what to add to its own numbers."""


@dataclass(frozen=True)
class Pictures:
    """The corpus's pictures keep their numbers, and those of `against` follow them."""

    corpus: Selection
    against: Sequence[Selection] = ()

    def __len__(self) -> int:
        return len(self.catalog)

    def collections(self) -> Iterator[tuple[int, Selection]]:
        """Each collection, with the number of its first picture."""
        offset = 0
        for selection in (self.corpus, *self.against):
            yield offset, selection
            offset += len(selection)

    @cached_property
    def catalog(self) -> pa.Table:
        columns = ["image_id", "width", "height", "bytes"]
        return pa.concat_tables([each.catalog.select(columns) for _, each in self.collections()])

    @cached_property
    def shapes(self) -> np.ndarray:
        return np.column_stack([numbers_in(self.catalog[side]) for side in ("height", "width")])

    def among(self, numbers: np.ndarray) -> Iterator[tuple[int, Selection, np.ndarray]]:
        """Each collection that holds any of these, with its offset and its own numbers for them."""
        for offset, selection in self.collections():
            own = numbers[(numbers >= offset) & (numbers < offset + len(selection))] - offset
            if len(own):
                yield offset, selection, own

    def places(self, numbers: np.ndarray) -> Places:
        return [
            (offset, partition)
            for offset, selection, own in self.among(numbers)
            for partition in selection.partitions(1, own)
        ]
