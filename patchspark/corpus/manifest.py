"""Names the index segments of one version.

A commit points to its manifest through a Delta `txn` action, which every writer carries into its
checkpoints and a RESTORE leaves alone. Format 1 kept the manifest in `commitInfo`, which is lost
when the log is cleaned up.
"""

import hashlib
import json
from dataclasses import asdict, dataclass
from typing import Any

from patchspark.corpus.index import INDEX_FOLDER, Segment
from patchspark.corpus.log import (
    OUR_KEY,
    LogListing,
    check_format,
    commit_file,
    damaged,
    read_commit,
)
from patchspark.corpus.log_state import LogState
from patchspark.corpus.schema import FORMAT
from patchspark.storage.location import Location

_CHECKSUM_BITS = 32


@dataclass(frozen=True)
class Manifest:
    epoch: int = 0
    """A data file can be committed only in the epoch in which it was begun: see `cleanup`."""
    catalog: tuple[Segment, ...] = ()
    names: tuple[Segment, ...] = ()
    removals: int = 0
    """The edition of the list of removals that there was by then."""
    format: int = FORMAT

    @classmethod
    def of(cls, stored: dict[str, Any]) -> "Manifest":
        catalog, names = (
            tuple(Segment(**s) for s in stored[kind]) for kind in ("catalog", "names")
        )
        return cls(
            int(stored["epoch"]), catalog, names, stored.get("removals", 0), stored["format"]
        )


def write_manifest(corpus: Location, version: int, manifest: Manifest, token: str) -> int:
    """Gives its number: the version, and then a checksum that `token` makes its writer's own."""
    content = json.dumps(asdict(manifest) | {"token": token}).encode()
    number = version << _CHECKSUM_BITS | _checksum(content)
    with manifest_file(corpus, number).create_durably() as stream:
        stream.write(content)
    return number


def read_manifest(corpus: Location, state: LogState, log: LogListing) -> Manifest | None:
    """That of our last commit up to the state's version. None if the log does not tell."""
    if OUR_KEY not in state.transactions:
        return _from_commit_info(corpus, [v for v in log.commits if v <= state.version])
    number = state.transactions[OUR_KEY]["version"]
    file = manifest_file(corpus, number)
    try:
        content = file.read_bytes()
    except FileNotFoundError:
        raise damaged(file, "missing") from None
    if _checksum(content) != number % 2**_CHECKSUM_BITS:
        raise damaged(file)
    stored = json.loads(content)
    check_format(corpus, stored["format"])
    return Manifest.of(stored)


def manifest_file(corpus: Location, number: int) -> Location:
    return corpus / INDEX_FOLDER / f"manifest-{number:020}.json"


def _from_commit_info(corpus: Location, versions: list[int]) -> Manifest | None:
    for version in reversed(versions):
        if stored := read_commit(corpus, version).ours:
            try:
                return Manifest.of(stored) if stored["format"] == 1 else None
            except (KeyError, TypeError, ValueError) as error:
                raise damaged(commit_file(corpus, version)) from error
    return None


def _checksum(content: bytes) -> int:
    return int.from_bytes(hashlib.sha256(content).digest()[: _CHECKSUM_BITS // 8])
