"""Runs tasks on threads of this process. The kernels and the decoders release the GIL."""

import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from typing import Any

from threadpoolctl import threadpool_limits

from patchspark.engines.base import Part, Result, Step, Task, one_ahead
from patchspark.engines.spill import shuffle_on_disk
from patchspark.progress import Advance
from patchspark.storage.location import Location


@dataclass
class ThreadsEngine:
    workers: int
    name: str = "threads"

    def require_shared(self, locations: Iterable[Location]) -> None:
        """Threads see every path that the driver sees."""

    def map(
        self, task: Task[Part, Result], parts: Sequence[Part], advance: Advance
    ) -> list[Result]:
        results: dict[int, Result] = {}
        self._run(task, parts, advance, results.__setitem__)
        return [results[number] for number in range(len(parts))]

    def reduce(
        self,
        task: Task[Part, Result],
        parts: Sequence[Part],
        merge: Callable[[Result, Result], Result],
        advance: Advance,
    ) -> Result:
        merged: list[Result] = []
        lock = threading.Lock()

        def absorb(number: int, result: Result) -> None:
            with lock:
                merged.append(merge(merged.pop(), result) if merged else result)

        self._run(task, parts, advance, absorb)
        return merged[0]

    def reduce_batches(
        self,
        task: Task[Part, Result],
        batches: Iterable[Sequence[Part]],
        merge: Callable[[Result, Result], Result],
        advance: Advance,
    ) -> Generator[Result, None, None]:
        if self.workers == 1:
            yield from (self.reduce(task, parts, merge, advance) for parts in batches)
            return
        with self._pool(advance) as (pool, advance_or_stop):
            started = (
                [pool.submit(task, part, advance_or_stop) for part in parts] for parts in batches
            )
            for futures in one_ahead(started):
                yield reduce(merge, (future.result() for future in as_completed(futures)))

    def shuffle(self, parts: Iterable[Any], steps: Sequence[Step], width: int) -> list[Any]:
        return shuffle_on_disk(self, parts, steps)

    def _run(
        self,
        task: Task[Part, Result],
        parts: Sequence[Part],
        advance: Advance,
        deliver: Callable[[int, Result], None],
    ) -> None:
        def run(number: int, advance: Advance) -> None:
            deliver(number, task(parts[number], advance))

        if self.workers == 1 or len(parts) == 1:
            for number in range(len(parts)):
                run(number, advance)
            return
        with self._pool(advance) as (pool, advance_or_stop):
            futures = [pool.submit(run, number, advance_or_stop) for number in range(len(parts))]
            for future in as_completed(futures):
                future.result()

    @contextmanager
    def _pool(self, advance: Advance) -> Iterator[tuple[ThreadPoolExecutor, Advance]]:
        """When the block ends, tasks that still run are stopped as they next report progress."""
        stopped = threading.Event()

        def advance_or_stop(amount: float) -> None:
            if stopped.is_set():
                raise CancelledError
            advance(amount)

        with threadpool_limits(1), ThreadPoolExecutor(self.workers) as pool:
            try:
                yield pool, advance_or_stop
            finally:
                stopped.set()
                pool.shutdown(cancel_futures=True)
