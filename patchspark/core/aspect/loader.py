"""One rank's batches for one epoch, read with petastorm."""

import io
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple, TypeVar

import numpy as np
from PIL import Image

from patchspark.core.aspect.petastorm_adapter import read_shard
from patchspark.core.aspect.rows import Rows
from patchspark.errors import PatchsparkError

Made = TypeVar("Made")

_SHUFFLE_ROWS = 1024


class TrainingRow(NamedTuple):
    image_id: str
    ratio: float
    jpeg: bytes


@dataclass(frozen=True)
class Shard:
    """One rank's part of the rows. Each row belongs to exactly one rank."""

    rows: Rows
    rank: int
    ranks: int
    batch_size: int

    def __len__(self) -> int:
        return self._size(self.rank)

    @property
    def steps(self) -> int:
        """The number of steps in an epoch, which is the same on every rank."""
        return math.ceil(max(map(self._size, range(self.ranks))) / self.batch_size)

    def batch_sizes(self) -> list[int]:
        """The rows spread evenly over the steps, so that a batch norm meets no tiny last batch.

        A shard with fewer rows than there are steps gives fewer sizes.
        """
        count = min(self.steps, len(self))
        return [len(self) // count + (step < len(self) % count) for step in range(count)]

    def row_batches(self, seed: Sequence[int]) -> Iterator[list[TrainingRow]]:
        """Each row once, in an order that only `seed` decides."""
        if not len(self):
            return
        random = np.random.default_rng([*seed, self.rank])
        rows = _shuffled(self._read(int(random.integers(2**31))), random)
        for size in self.batch_sizes():
            batch = list(islice(rows, size))
            if len(batch) < size:
                raise PatchsparkError(f"training rows are missing from {self.rows.folder}")
            yield batch

    def batches(
        self,
        make: Callable[[list[Image.Image], list[float], np.random.Generator], Made],
        seed: Sequence[int],
        threads: int,
    ) -> Iterator[Made]:
        """What `make` does with each batch's photos and ratios, worked out ahead on `threads`."""

        def decode(step: int, rows: list[TrainingRow]) -> Made:
            photos: list[Image.Image] = [Image.open(io.BytesIO(row.jpeg)) for row in rows]
            random = np.random.default_rng([*seed, self.rank, step + 1])
            return make(photos, [row.ratio for row in rows], random)

        pending: deque[Future[Made]] = deque()
        with ThreadPoolExecutor(threads) as pool:
            for step, rows in enumerate(self.row_batches(seed)):
                pending.append(pool.submit(decode, step, rows))
                if len(pending) > threads:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()

    def _size(self, rank: int) -> int:
        return sum(self.rows.group_sizes[rank :: self.ranks])

    def _read(self, seed: int) -> Iterator[TrainingRow]:
        folder = self.rows.folder
        paths = [(folder / file.name).path for file in self.rows.files]
        # Petastorm refuses more shards than row groups; the ranks beyond them have no rows.
        shards = min(self.ranks, len(self.rows.group_sizes))
        for group in read_shard(
            folder.filesystem, paths, shard=self.rank, shards=shards, seed=seed
        ):
            yield from map(TrainingRow, group.image_id, group.ratio.tolist(), group.jpeg)


def _shuffled(rows: Iterable[TrainingRow], random: np.random.Generator) -> Iterator[TrainingRow]:
    held: list[TrainingRow] = []
    for row in rows:
        held.append(row)
        if len(held) > _SHUFFLE_ROWS:
            yield held.pop(random.integers(len(held)))
    yield from (held[number] for number in random.permutation(len(held)))
