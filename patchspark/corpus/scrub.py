"""Checks stored images against their ids."""

from contextlib import suppress
from dataclasses import dataclass

import pyarrow as pa

from patchspark.corpus.columns import take_rows
from patchspark.corpus.reader import read_contents, storage_order
from patchspark.errors import DamagedCorpusError
from patchspark.progress import Advance
from patchspark.storage.location import Location


@dataclass(frozen=True)
class Scrub:
    """The task that reads rows of the catalog, and gives the ids of the damaged ones."""

    corpus: Location
    carry_on: bool
    """If false, the first damage is raised."""

    def __call__(self, entries: pa.Table, advance: Advance) -> list[str]:
        left, damaged = take_rows(entries, storage_order(entries)), []
        while len(left):
            sound = 0
            with suppress(*[DamagedCorpusError] * self.carry_on):
                for _, content in read_contents(self.corpus, left):
                    sound += 1
                    advance(len(content) / 1e6)
            damaged += left["image_id"][sound : sound + 1].to_pylist()
            left = left[sound + 1 :]
        return damaged
