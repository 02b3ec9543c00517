"""Fetches many URLs at once, inside a task, with a cap for each host."""

import asyncio
import queue
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import IO

from patchspark.corpus.sources.connections import Connections, Proxies
from patchspark.corpus.sources.files import Fetched, FetchError
from patchspark.corpus.sources.request import Downloader
from patchspark.corpus.sources.urls import host_of
from patchspark.options.ingest import IngestOptions

_Waiting = deque[tuple[int, str]]


def download_all(
    urls: Iterable[tuple[int, str]], caps: Mapping[str, int], options: IngestOptions
) -> Iterator[Fetched]:
    """Bodies as they arrive. `caps` tells how many may be fetched at once from each host.

    The event loop has a thread of its own, so a slow consumer times no download out.
    """
    waiting: dict[str, _Waiting] = defaultdict(deque)
    for number, url in urls:
        waiting[host_of(url)].append((number, url))
    # Every host gets its first lane before any gets a second.
    lanes = deque(
        urls_of_host
        for turn in range(min(options.per_host, options.connections))
        for host, urls_of_host in waiting.items()
        if turn < min(caps.get(host, 1), len(urls_of_host))
    )
    downloads = _Downloads(lanes, options)
    with closing(asyncio.new_event_loop()) as loop, ThreadPoolExecutor(1, "downloads") as thread:
        loop.set_default_executor(ThreadPoolExecutor(options.connections))  # For name look-ups.
        work = loop.create_task(downloads.run())
        finished = thread.submit(loop.run_until_complete, work)
        finished.add_done_callback(lambda _: downloads.arrived.put(None))
        try:
            for number, body in iter(downloads.arrived.get, None):
                yield number, _content(body)
                loop.call_soon_threadsafe(downloads.room.release)
            finished.result()
        finally:
            loop.call_soon_threadsafe(work.cancel)


class _Downloads:
    """Each worker takes a lane, and fetches its host's URLs over one kept-alive connection."""

    def __init__(self, lanes: deque[_Waiting], options: IngestOptions) -> None:
        self._lanes, self._options, self._proxies = lanes, options, Proxies()
        self.arrived: queue.SimpleQueue[tuple[int, IO[bytes] | FetchError] | None]
        self.arrived = queue.SimpleQueue()
        self.room = asyncio.Semaphore(options.connections + 1)
        """Held from the start of a download until its body has been used, which bounds memory."""

    async def run(self) -> None:
        async with asyncio.TaskGroup() as workers:
            for _ in range(min(len(self._lanes), self._options.connections)):
                workers.create_task(self._work())

    async def _work(self) -> None:
        while self._lanes:
            waiting = self._lanes.popleft()
            async with Connections(self._proxies, self._options.allow_private_urls) as connections:
                downloader = Downloader(connections, self._options)
                while waiting:
                    number, url = waiting.popleft()
                    await self.room.acquire()
                    self.arrived.put((number, await downloader.download(url)))


def _content(body: IO[bytes] | FetchError) -> bytes | FetchError:
    if isinstance(body, FetchError):
        return body
    with body:
        return body.read()
