"""Names for new files, which tell who wrote them and until when they may be committed."""

import os
import re
import uuid
from collections.abc import Iterable
from dataclasses import dataclass

from patchspark.storage.writers import has_exited, this_host

MARKER_SUFFIX = ".writing"
ABANDONED_SECONDS = 24 * 3600
"""The age at which a file that was never committed is taken to have lost its writer."""
_NAME = re.compile(r"part-(\d+)-([0-9a-f]{6})-(\d+)-[0-9a-f]{12}\.parquet")


@dataclass(frozen=True)
class Author:
    """The driver process for which tasks write, and the epoch of the corpus when they began."""

    epoch: int
    host: str
    process: int

    @classmethod
    def here(cls, epoch: int) -> "Author":
        return cls(epoch, this_host(), os.getpid())

    @classmethod
    def of(cls, file_name: str) -> "Author | None":
        """None for a file that patchspark did not name."""
        match = _NAME.fullmatch(file_name)
        return cls(int(match[1]), match[2], int(match[3])) if match else None

    def new_file_name(self) -> str:
        return f"part-{self.epoch}-{self.host}-{self.process}-{uuid.uuid4().hex[:12]}.parquet"

    def has_exited(self) -> bool:
        return has_exited(self.host, self.process)


def marker_of(name: str) -> str:
    """An empty file that is there while a data file is written, to tell torn from damaged."""
    return f".{name}{MARKER_SUFFIX}"


def highest_epoch(names: Iterable[str]) -> int:
    return max((author.epoch for author in map(Author.of, names) if author), default=0)


@dataclass(frozen=True)
class DataFile:
    name: str
    size: int
    rows: int
