"""An output folder that never looks finished before it is, and never loses a user's files."""

import hashlib
import json
import logging
import os
import re
import uuid
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from patchspark.errors import InputError, PatchsparkError
from patchspark.options.fields import Options
from patchspark.storage.location import Location, PathLike
from patchspark.storage.walk import walk
from patchspark.storage.writers import has_exited, this_host

logger = logging.getLogger(__name__)

LOG_FOLDER, WEIGHTS_FILE = "_delta_log", "model.safetensors"
"""The names by which a folder is known to hold a corpus, or an aspect model."""
RUN_FILE = "run.json"
RUN_FORMAT = 1
REPORT_FILE = "report.html"
_READ_BACK = (".parquet", ".json", ".npz", ".txt")
"""The kinds of file that a later run may read, and that therefore get a checksum."""
_MOVES_AT_ONCE = 16
_WORK_FOLDER = ".patchspark-unfinished"
_STAGING = re.compile(r"files-(\w{6})-(\d+)-\w+")


class Output:
    """Claims a folder at once, stages files out of sight, and publishes them in `finish`.

    Nothing is written until the first file is. `inputs` are files that the run reads, which it
    must not replace even when `overwrite` is set. `steps` name folders that the run fills in
    place, after `begin`. A folder that holds a corpus is refused, and so is one that holds a
    model, unless this run `writes_model`. `corpus` is one that the output must stay out of, even
    if it has yet to be made.
    """

    def __init__(
        self,
        folder: PathLike,
        *,
        overwrite: bool = False,
        inputs: Iterable[Location] = (),
        steps: Iterable[str] = (),
        writes_model: bool = False,
        corpus: Location | None = None,
    ) -> None:
        self.folder = Location.of(folder)
        self._work = self.folder / _WORK_FOLDER
        self._id = uuid.uuid4().hex
        self._staging = self._work / f"files-{this_host()}-{os.getpid()}-{self._id}"
        self._journal = self._work / "publishing.json"
        self._inputs, self._steps = {file.real() for file in inputs}, set(steps)
        self._check_not_a_store(writes_model, corpus)
        self._check_free(overwrite)
        self._earlier_run = self._present_run()
        for child in self._work.children():
            if (left := _STAGING.fullmatch(child.name)) and has_exited(left[1], int(left[2])):
                child.remove()

    def begin(self) -> None:
        """Mark the run as unfinished, so that the next one may take over its `steps`."""
        (self._work / "begun").write_bytes(b"")
        (self.folder / RUN_FILE).remove()
        self._earlier_run = None

    def file(self, name: str) -> Location:
        """Where to write the file that will be published as `name`, a path below the folder."""
        target = self.folder / name
        if self._inputs and target.real() in self._inputs:
            raise InputError(f"the output would replace its own input {target}: use another folder")
        if target.is_folder():
            raise InputError(f"{target} is a folder, not a result: use another output folder")
        return self._staging / name

    def is_first_run(self, since: PathLike) -> bool:
        """A standing job gives its own output as `--since`, which at first holds no result."""
        return Location.of(since).real() == self.folder.real() and self._earlier_run is None

    def checkpoints(self, settings: Mapping[str, Any]) -> Location:
        """A folder that outlives a killed run, and is found again only under equal `settings`."""
        key = hashlib.sha256(json.dumps(settings, sort_keys=True, default=str).encode())
        return self._work / "checkpoints" / key.hexdigest()[:32]

    def add_report(self, summary: dict[str, Any], page: Callable[[], bytes]) -> None:
        """Write the report, and name it in the summary."""
        summary["report"] = str(self.folder / REPORT_FILE)
        self.file(REPORT_FILE).write_bytes(page())

    def finish(self, verb: str, record: Mapping[str, Any]) -> None:
        """Publish the staged files, then write `run.json`. No other file is touched."""
        if self._present_run() != self._earlier_run:
            self._staging.remove()
            raise PatchsparkError(
                f"another run finished in {self.folder} meanwhile: run this again"
            )
        staged = [found for found in walk(self._staging) if not found.location.is_draft]
        names = [found.relative for found in staged]
        sums = {f.relative: _sha256(f.location) for f in staged if f.relative.endswith(_READ_BACK)}
        earlier = _listed_files(self.folder / RUN_FILE) | _listed_files(self._journal)
        # The journal tells the next run which files are ours if this one dies while moving them.
        self._journal.write_bytes(_run_bytes({"files": sorted({*names, *earlier})}))
        (self.folder / RUN_FILE).remove()
        with ThreadPoolExecutor(_MOVES_AT_ONCE if self.folder.is_object else 1) as pool:
            list(pool.map(lambda f: f.location.move_to(self.folder / f.relative), staged))
        run = {"verb": verb, "run_id": self._id, **record, "files": names, "sha256": sums}
        (self.folder / RUN_FILE).write_bytes(_run_bytes(run))
        self._work.remove()
        if left := sum((self.folder / name).exists() for name in earlier.difference(names)):
            logger.warning(f"Files of an earlier result that remain in {self.folder}: {left:,}")

    def _present_run(self) -> bytes | None:
        file = self.folder / RUN_FILE
        return file.read_bytes() if file.exists() else None

    def _check_not_a_store(self, writes_model: bool, corpus: Location | None) -> None:
        if corpus and f"{self.folder.real()}/".startswith(f"{corpus.real()}/"):
            where = (
                "is the corpus" if self.folder.real() == corpus.real() else "is inside the corpus"
            )
            raise InputError(f"{self.folder} {where}: use another output folder")
        if LOG_FOLDER in self.folder.path.split("/"):
            raise InputError(f"{self.folder} is in the log of a corpus: use another output folder")
        if not self.folder.is_folder():
            return
        if (self.folder / LOG_FOLDER).exists():
            raise InputError(f"{self.folder} holds a corpus: use another output folder")
        if not writes_model and (self.folder / WEIGHTS_FILE).exists():
            raise InputError(f"{self.folder} holds a model: use another output folder")

    def _check_free(self, overwrite: bool) -> None:
        existing = self.folder.nearest_existing()
        if not existing.is_folder():
            raise InputError(f"{existing} is a file: the output must be a folder")
        if existing.is_local and not os.access(existing.path, os.W_OK | os.X_OK):
            raise InputError(f"{existing} is not writable: use another output folder")
        ours = {name.split("/")[0] for name in _listed_files(self._journal)} | {_WORK_FOLDER}
        if self._work.exists():
            ours |= self._steps
        if not overwrite and any(child.name not in ours for child in self.folder.children()):
            raise InputError(f"{self.folder} is not empty: use another folder, or --overwrite")


def claim_output(
    folder: PathLike | None, overwrite: bool, inputs: Iterable[Location] = ()
) -> Output | None:
    """For a workflow whose output is optional."""
    return None if folder is None else Output(folder, overwrite=overwrite, inputs=inputs)


def read_run(folder: PathLike) -> dict[str, Any]:
    """The `run.json` of a finished result."""
    file = Location.of(folder) / RUN_FILE
    try:
        run = json.loads(file.read_bytes())
        version = int(run["patchspark_format"])
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        raise InputError(f"{file.parent} does not hold a finished patchspark result") from None
    if version > RUN_FORMAT:
        raise InputError(f"{file} has format {version}, from a newer patchspark: upgrade")
    return dict(run)


def checked(folder: PathLike, name: str) -> Location:
    """A file of a finished result, once it is seen to be as it was written."""
    file, expected = Location.of(folder) / name, read_run(folder).get("sha256")
    if not file.exists():
        raise InputError(f"the result in {file.parent} was altered: {name} is missing")
    if expected is not None and expected.get(name) != _sha256(file):
        raise InputError(
            f"the result in {file.parent} was altered: {name} does not match its checksum;"
            " make that result again"
        )
    return file


def read_checked(folder: PathLike, name: str) -> bytes:
    return checked(folder, name).read_bytes()


def _sha256(file: Location) -> str:
    digest = hashlib.sha256()
    with file.open() as stream:
        while block := stream.read(8 << 20):  # `hashlib.file_digest` would make many more requests.
            digest.update(block)
    return digest.hexdigest()


def _run_bytes(record: Mapping[str, Any]) -> bytes:
    def plain(value: object) -> object:
        return value.record() if isinstance(value, Options) else str(value)

    return json.dumps({"patchspark_format": RUN_FORMAT, **record}, indent=2, default=plain).encode()


def _listed_files(file: Location) -> set[str]:
    """The files that a record of ours lists. Anyone else's file lists none."""
    with suppress(FileNotFoundError, ValueError, KeyError, TypeError, RecursionError):
        record = json.loads(file.read_bytes())
        if record["patchspark_format"]:
            return set(record["files"])
    return set()
