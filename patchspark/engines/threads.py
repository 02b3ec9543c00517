"""Runs tasks on threads of this process. The kernels and the decoders release the GIL."""

import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from dataclasses import dataclass

from threadpoolctl import threadpool_limits

from patchspark.engines.base import Part, Result, Task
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

    def _run(
        self,
        task: Task[Part, Result],
        parts: Sequence[Part],
        advance: Advance,
        deliver: Callable[[int, Result], None],
    ) -> None:
        stopped = threading.Event()

        def advance_or_stop(amount: float) -> None:
            if stopped.is_set():
                raise CancelledError
            advance(amount)

        def run(number: int) -> None:
            deliver(number, task(parts[number], advance_or_stop))

        if self.workers == 1 or len(parts) == 1:
            for number in range(len(parts)):
                run(number)
            return
        with threadpool_limits(1), ThreadPoolExecutor(self.workers) as pool:
            try:
                for future in as_completed([pool.submit(run, n) for n in range(len(parts))]):
                    future.result()
            finally:
                stopped.set()
                pool.shutdown(cancel_futures=True)
