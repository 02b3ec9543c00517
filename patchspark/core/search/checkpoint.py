"""Saves a long scan as it goes, so that the same command carries on after a failure."""

import hashlib
import io
import json
import logging
import time
import zipfile
from collections.abc import Callable
from dataclasses import asdict
from functools import cached_property

import numpy as np

from patchspark.core.search.found import Found, Tally
from patchspark.core.search.matches import Matches
from patchspark.core.search.scan import Progress
from patchspark.storage.location import Location

logger = logging.getLogger(__name__)

FORMAT = 1
SAVE_SECONDS = 3.0
"""The least time between saves. A search that is over sooner writes and hashes nothing."""
_MOST_SAVING_SHARE = 0.02


class Checkpoints:
    """The saved scans of one run: a file for each, named after all that decides its result."""

    def __init__(self, folder: Location, identity: Callable[[], object]) -> None:
        """`identity` describes the settings and the data. It is called only when needed."""
        self.folder, self._identity = folder, identity
        self.earlier = set(folder.names())
        self.started = time.monotonic()

    @cached_property
    def key(self) -> bytes:
        return json.dumps([FORMAT, self._identity()], sort_keys=True).encode()


class ScanCheckpoint:
    """The file of the scan that starts from `inputs`."""

    def __init__(self, run: Checkpoints, *inputs: np.ndarray) -> None:
        self._run, self._inputs = run, inputs
        self._due = time.monotonic() + SAVE_SECONDS
        self.resumed_images = 0

    @cached_property
    def _file(self) -> Location:
        digest = hashlib.sha256(self._run.key)
        for array in self._inputs:
            digest.update(f"{array.dtype}{array.shape}".encode())
            digest.update(np.ascontiguousarray(array).data)
        return self._run.folder / f"{digest.hexdigest()[:32]}.npz"

    def load(self) -> Progress | None:
        if not self._run.earlier or self._file.name not in self._run.earlier:
            return None
        try:
            progress = read_progress(self._file.read_bytes())
        except (ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            logger.warning("%s cannot be used, so its work is done again: %s", self._file, error)
            return None
        self.resumed_images = progress.found.tally.images
        logger.info("Resuming from a checkpoint: %s images are done.", f"{self.resumed_images:,}")
        return progress

    def save(self, progress: Progress) -> None:
        """Write if it is time to. In a long run of short scans, each is written as it ends."""
        now = time.monotonic()
        if now < (self._due if progress.pending.any() else self._run.started + SAVE_SECONDS):
            return
        self._file.write_bytes(progress_bytes(progress))
        took = time.monotonic() - now
        self._due = now + max(SAVE_SECONDS, took / _MOST_SAVING_SHARE)


def progress_bytes(progress: Progress) -> bytes:
    """Plain arrays in a zip, whose checksums reveal damage."""
    matches, tally = progress.found.matches, progress.found.tally
    stream = io.BytesIO()
    np.savez(
        stream,
        format=FORMAT,
        distances=matches.distances,
        places=matches.places,
        pending=progress.pending,
        tally=np.bytes_(json.dumps(asdict(tally), default=_plain)),
    )
    return stream.getvalue()


def read_progress(content: bytes) -> Progress:
    with np.load(io.BytesIO(content), allow_pickle=False) as stored:
        if stored["format"] > FORMAT:
            raise ValueError(f"it has format {stored['format']}, from a newer patchspark")
        counts = json.loads(stored["tally"].item())
        tally = Tally(**counts | {"cut_short": frozenset(counts["cut_short"])})
        found = Found(Matches(stored["distances"], stored["places"]), tally)
        return Progress(found, stored["pending"])


def _plain(value: frozenset[int] | np.generic) -> object:
    return sorted(value) if isinstance(value, frozenset) else value.item()
