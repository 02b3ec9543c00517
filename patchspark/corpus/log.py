"""Reads the files of a Delta log.

The deltalake package is not used, because it reaches storage in its own way: on HDFS it
percent-encodes the table's folder, so that `my photos` gets its log in `my%20photos`.
"""

import json
import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from patchspark.corpus.schema import FORMAT
from patchspark.errors import DamagedCorpusError, InputError
from patchspark.storage.location import Location
from patchspark.storage.output import LOG_FOLDER as LOG_FOLDER

OUR_KEY = "patchspark"
"""Names our part of a commit's `commitInfo`, and our `txn` action."""

_COMMIT = re.compile(r"(\d{20})\.json")
_CHECKPOINT = re.compile(r"(\d{20})\.checkpoint(?:\.\d{10}\.(\d{10}))?\.parquet")

Action = dict[str, Any]
"""One line of a commit."""


@dataclass(frozen=True)
class LogListing:
    commits: list[int]
    checkpoints: dict[int, list[Location]]
    """The parts of each checkpoint that has them all."""

    @classmethod
    def of(cls, corpus: Location) -> "LogListing":
        names = sorted((corpus / LOG_FOLDER).names())
        parts = defaultdict(list)
        for match in filter(None, map(_CHECKPOINT.fullmatch, names)):
            parts[int(match[1]), int(match[2] or 1)].append(corpus / LOG_FOLDER / match[0])
        whole = {version: files for (version, count), files in parts.items() if len(files) == count}
        return cls([int(match[1]) for match in map(_COMMIT.fullmatch, names) if match], whole)

    @property
    def latest(self) -> int:
        """-1 if there is no version yet."""
        return max([-1, *self.commits[-1:], *self.checkpoints])


@dataclass(frozen=True)
class Commit:
    version: int
    actions: list[Action]
    info: dict[str, Any]

    @property
    def ours(self) -> dict[str, Any]:
        """What patchspark noted. Nothing, if another tool made the commit."""
        return self.info.get(OUR_KEY, {})


def commit_file(corpus: Location, version: int) -> Location:
    return corpus / LOG_FOLDER / f"{version:020}.json"


def read_commit(corpus: Location, version: int) -> Commit:
    file = commit_file(corpus, version)
    try:
        actions = [dict(json.loads(line)) for line in file.read_bytes().splitlines() if line]
        info = next((dict(item["commitInfo"]) for item in actions if "commitInfo" in item), {})
        format = int(info[OUR_KEY]["format"]) if OUR_KEY in info else FORMAT
    except FileNotFoundError:
        raise damaged(file, "missing") from None
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise damaged(file) from error
    if not actions:
        raise damaged(file, "empty")
    check_format(corpus, format)
    return Commit(version, actions, info)


def check_format(corpus: Location, format: int) -> None:
    if format > FORMAT:
        raise InputError(f"{corpus} has format {format}, from a newer patchspark: upgrade")


def damaged(file: Location, how: str = "damaged") -> DamagedCorpusError:
    """For a file that holds no images."""
    return DamagedCorpusError(f"{file} is {how}: restore it, or run `patchspark repair`")
