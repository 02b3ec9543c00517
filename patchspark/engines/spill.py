"""A shuffle for threads. What passes between steps waits on disk, so memory stays bounded."""

import pickle
import tempfile
import threading
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import IO, Any

from patchspark.engines.base import Engine, Step
from patchspark.progress import Advance


class _Spill:
    """Values by key, in a temporary file that has no name and so cannot outlive the process."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._lock = file, threading.Lock()
        self.places: dict[int, list[int]] = defaultdict(list)

    def add(self, pairs: Iterable[tuple[int, Any]]) -> None:
        for key, value in pairs:
            with self._lock:
                self.places[key].append(self._file.tell())
                pickle.dump(value, self._file, pickle.HIGHEST_PROTOCOL)

    def values(self, key: int) -> list[Any]:
        values = []
        with self._lock:
            for place in self.places[key]:
                self._file.seek(place)
                values.append(pickle.load(self._file))
        return values


def shuffle_on_disk(engine: Engine, parts: Iterable[Any], steps: Sequence[Step]) -> list[Any]:
    """`Engine.shuffle`, for an engine whose tasks run in this process."""
    with ExitStack() as files:
        spills = [
            _Spill(files.enter_context(tempfile.TemporaryFile())) for _ in range(len(steps) + 1)
        ]
        spills[0].add(enumerate(parts))
        for step, source, target in zip(steps, spills, spills[1:], strict=False):
            engine.map(partial(_run, step, source, target), list(source.places), lambda _: None)
        return [value for key in spills[-1].places for value in spills[-1].values(key)]


def _run(step: Step, source: _Spill, target: _Spill, key: int, advance: Advance) -> None:
    advance(0)  # Here the engine stops a task that is no longer wanted.
    target.add(step(source.values(key)))
