"""Saves a long pass as it goes, so that the same command carries on after a failure."""

import hashlib
import io
import json
import logging
import time
import zipfile
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from patchspark.corpus.selection import Selection
from patchspark.scan.fold import Fold
from patchspark.storage.location import Location

logger = logging.getLogger(__name__)

FORMAT = 1
SAVE_SECONDS = 3.0
"""The least time between saves. A verb that is over sooner writes and hashes nothing."""
_MOST_SAVING_SHARE = 0.02


class Saved(NamedTuple):
    total: Any
    pending: np.ndarray
    """By image number, whether it is still to be folded."""


class Checkpoints:
    """Where the passes of one run are saved, a file for each. Without a folder, none is."""

    def __init__(self, folder: Location | None) -> None:
        self.folder, self.started = folder, time.monotonic()
        self.earlier = set(folder.names() if folder else ())


class PassFile:
    """The checkpoint of one pass, named after all that decides its result."""

    def __init__(
        self, run: Checkpoints, fold: Fold[Any], selection: Selection, numbers: np.ndarray | None
    ) -> None:
        self._run, self._fold, self._selection, self._numbers = run, fold, selection, numbers
        self._due = time.monotonic() + SAVE_SECONDS

    @cached_property
    def _file(self) -> Location | None:
        if not self._run.folder or (identity := self._fold.identity()) is None:
            return None
        values = [item for item in identity if not isinstance(item, np.ndarray)]
        values.insert(1, self._selection.fingerprint())
        digest = hashlib.sha256(json.dumps([FORMAT, values], sort_keys=True).encode())
        for array in [*identity, self._numbers]:
            if isinstance(array, np.ndarray):
                digest.update(f"{array.dtype}{array.shape}".encode())
                digest.update(np.ascontiguousarray(array).data)
        return self._run.folder / f"{digest.hexdigest()[:32]}.npz"

    def load(self) -> Saved | None:
        """How far an earlier attempt at this very pass came."""
        if not (self._run.earlier and self._file and self._file.name in self._run.earlier):
            return None
        try:
            arrays = read_arrays(self._file.read_bytes())
            pending = arrays.pop("pending")
            return Saved(self._fold.from_arrays(arrays), pending)
        except (ValueError, KeyError, EOFError, OSError, RuntimeError, zipfile.BadZipFile) as error:
            logger.warning("%s cannot be used, so its work is done again: %s", self._file, error)
            return None

    def save(self, saved: Saved, *, is_last: bool) -> None:
        """Write if it is time to. In a long run of short passes, each is written as it ends."""
        now = time.monotonic()
        if now < (self._run.started + SAVE_SECONDS if is_last else self._due) or not self._file:
            return
        stream = io.BytesIO()  # Plain arrays in a zip, whose checksums reveal damage.
        np.savez(stream, format=FORMAT, pending=saved.pending, **self._fold.to_arrays(saved.total))
        self._file.write_bytes(stream.getvalue())
        self._due = now + max(SAVE_SECONDS, (time.monotonic() - now) / _MOST_SAVING_SHARE)


def read_arrays(content: bytes) -> dict[str, np.ndarray]:
    # NumPy reads only as far as an array's header says, which may stop short of the checksum.
    if damaged := zipfile.ZipFile(io.BytesIO(content)).testzip():
        raise ValueError(f"{damaged} is damaged")
    with np.load(io.BytesIO(content), allow_pickle=False) as stored:
        if stored["format"] > FORMAT:
            raise ValueError(f"it has format {stored['format']}, from a newer patchspark")
        return {name: stored[name] for name in stored if name != "format"}
