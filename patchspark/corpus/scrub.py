"""Checks stored images against their ids."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from patchspark.corpus.columns import take_rows
from patchspark.corpus.reader import read_contents, storage_order
from patchspark.errors import DamagedCorpusError
from patchspark.progress import Advance
from patchspark.storage.location import Location


@dataclass(frozen=True)
class Scrub:
    """The task that reads rows of the catalog, and gives the damaged ones."""

    corpus: Location
    carry_on: bool
    """If false, the first damage is raised."""

    def __call__(self, entries: pa.Table, advance: Advance) -> pa.Table:
        left, damaged = take_rows(entries, storage_order(entries)), [entries[:0]]
        while len(left):
            sound = 0
            try:
                for _, content in read_contents(self.corpus, left):
                    sound += 1
                    advance(len(content) / 1e6)
            except DamagedCorpusError:
                if not self.carry_on:
                    raise
            damaged.append(take_rows(left, np.arange(sound, min(sound + 1, len(left)))))
            left = left[sound + 1 :]
        return pa.concat_tables(damaged)
