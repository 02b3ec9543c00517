"""Fetches many URLs at once, inside a task, with a cap for each host."""

import asyncio
import time
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import IO

from patchspark.corpus.sources.connections import new_session
from patchspark.corpus.sources.download import Downloader
from patchspark.corpus.sources.files import Fetched, FetchError
from patchspark.corpus.sources.urls import host_of
from patchspark.options.ingest import IngestOptions

_Waiting = deque[tuple[int, str]]


def download_all(
    urls: Iterable[tuple[int, str]], caps: Mapping[str, int], options: IngestOptions
) -> Iterator[Fetched]:
    """Bodies as they arrive. `caps` tells how many may be fetched at once from each host."""
    waiting: dict[str, _Waiting] = defaultdict(deque)
    for number, url in urls:
        waiting[host_of(url)].append((number, url))
    # Every host gets its first lane before any gets a second.
    lanes = [
        queue
        for turn in range(min(options.per_host, options.connections))
        for host, queue in waiting.items()
        if turn < min(caps[host], len(queue))
    ]
    with closing(_SteppedLoop()) as loop:
        loop.set_default_executor(ThreadPoolExecutor(options.connections))  # For name look-ups.
        crew = _Crew(options)
        work = loop.create_task(crew.run(deque(lanes)))
        work.add_done_callback(lambda _: loop.stop())
        try:
            while not work.done():
                loop.run_until_stopped()
                while crew.arrived:
                    number, body = crew.arrived.popleft()
                    crew.room.release()
                    yield number, _content(body)
            work.result()
        finally:
            work.cancel()
            while not work.done():
                loop.run_until_stopped()


class _SteppedLoop(asyncio.SelectorEventLoop):
    """Takes turns with the consumer on one thread, which spares both the fight for the GIL.

    Its clock stands still between turns, so a slow decode times no download out.
    """

    _paused = 0.0
    _stopped_at: float | None = None

    def time(self) -> float:
        return (self._stopped_at or time.monotonic()) - self._paused

    def run_until_stopped(self) -> None:
        self._paused += time.monotonic() - self._stopped_at if self._stopped_at else 0
        self._stopped_at = None
        # A notebook calls us from inside a loop of its own, which waits for us meanwhile.
        outer = asyncio._get_running_loop()
        asyncio._set_running_loop(None)
        try:
            self.run_forever()
        finally:
            asyncio._set_running_loop(outer)
            self._stopped_at = time.monotonic()


class _Crew:
    """Each member takes a lane, and fetches its host's URLs over one kept-alive connection."""

    def __init__(self, options: IngestOptions) -> None:
        self._options = options
        self.arrived: deque[tuple[int, IO[bytes] | FetchError]] = deque()
        self.room = asyncio.Semaphore(options.connections)
        """Held from the start of a download until its body is taken, which bounds memory."""

    async def run(self, lanes: deque[_Waiting]) -> None:
        async with asyncio.TaskGroup() as members:
            for _ in range(min(len(lanes), self._options.connections)):
                members.create_task(self._work(lanes))

    async def _work(self, lanes: deque[_Waiting]) -> None:
        while lanes:
            waiting = lanes.popleft()
            async with new_session(allow_private=self._options.allow_private_urls) as session:
                downloader = Downloader(session, self._options)
                while waiting:
                    number, url = waiting.popleft()
                    await self.room.acquire()
                    self.arrived.append((number, await downloader.download(url)))
                    asyncio.get_running_loop().stop()


def _content(body: IO[bytes] | FetchError) -> bytes | FetchError:
    if isinstance(body, FetchError):
        return body
    with body:
        return body.read()
