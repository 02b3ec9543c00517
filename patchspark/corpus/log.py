"""Reads the Delta log.

Each of our commits carries a manifest that names the whole index of its version, so opening a
corpus reads one small JSON file, however long its history.
"""

import json
import re
from dataclasses import asdict, dataclass, field
from typing import Any
from urllib.parse import unquote

from patchspark.corpus.index import Segment
from patchspark.corpus.schema import FORMAT
from patchspark.errors import DamagedCorpusError, InputError
from patchspark.storage.location import Location
from patchspark.storage.marks import LOG_FOLDER

MANIFEST_KEY = "patchspark"
_COMMIT = re.compile(r"(\d{20})\.json")


@dataclass(frozen=True)
class Manifest:
    epoch: int = 0
    """A data file can be committed only in the epoch in which it was begun: see `sweep`."""
    catalog: tuple[Segment, ...] = ()
    names: tuple[Segment, ...] = ()
    operation: str = "create"
    counts: dict[str, int] = field(default_factory=dict)
    token: str = ""
    """Lets a writer tell its own commit from a rival's."""

    def as_metadata(self) -> dict[str, Any]:
        return {MANIFEST_KEY: {"format": FORMAT, **asdict(self)}}


@dataclass(frozen=True)
class Commit:
    version: int
    milliseconds: int
    operation: str
    manifest: Manifest | None
    """None for another tool's commit."""
    dropped: list[str]
    """The data files that it took out of the table."""


def versions(corpus: Location) -> list[int]:
    matches = map(_COMMIT.fullmatch, (corpus / LOG_FOLDER).names())
    return sorted(int(match[1]) for match in matches if match)


def commit_file(corpus: Location, version: int) -> Location:
    return corpus / LOG_FOLDER / f"{version:020}.json"


def read_commit(corpus: Location, version: int) -> Commit:
    file = commit_file(corpus, version)
    try:
        actions = [json.loads(line) for line in file.read_bytes().splitlines()]
        dropped = [unquote(item["remove"]["path"]) for item in actions if "remove" in item]
        info: dict = next((item["commitInfo"] for item in actions if "commitInfo" in item), {})
        manifest = _manifest(info[MANIFEST_KEY], corpus) if MANIFEST_KEY in info else None
    except InputError:
        raise
    except (ValueError, KeyError, TypeError) as error:
        raise DamagedCorpusError(f"{file} is damaged: {error!r}") from error
    if not actions:
        raise DamagedCorpusError(f"{file} is damaged: it is empty")
    operation = manifest.operation if manifest else info.get("operation", "unknown")
    return Commit(version, info.get("timestamp", 0), operation, manifest, dropped)


def _manifest(stored: dict[str, Any], corpus: Location) -> Manifest:
    if (format := stored.pop("format")) > FORMAT:
        raise InputError(f"{corpus} has format {format}, from a newer patchspark: upgrade")
    index: dict[str, Any] = {
        kind: tuple(Segment(**s) for s in stored[kind]) for kind in ("catalog", "names")
    }
    return Manifest(**stored | index)
