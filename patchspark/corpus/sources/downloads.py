"""Fetches many URLs at once, inside a task, with a cap for each host."""

import time
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from queue import Empty, SimpleQueue

from patchspark.corpus.sources.download import Downloader
from patchspark.corpus.sources.files import Fetched, FetchError
from patchspark.corpus.sources.urls import host_of
from patchspark.options.ingest import IngestOptions

_WATCH_SECONDS = 0.1


def download_all(
    urls: Iterable[tuple[int, str]], caps: Mapping[str, int], options: IngestOptions
) -> Iterator[Fetched]:
    """Bodies as they arrive. One that is not yet consumed keeps its slot, which bounds memory."""
    waiting: dict[str, deque[tuple[int, str]]] = defaultdict(deque)
    for number, url in urls:
        waiting[host_of(url)].append((number, url))
    free = deque(host for turn in range(options.per_host) for host in waiting if turn < caps[host])
    running: dict[Future, tuple[int, str]] = {}
    finished: SimpleQueue[Future] = SimpleQueue()

    def start_more() -> None:
        while free and len(running) < options.connections:
            if waiting[host := free.popleft()]:
                number, url = waiting[host].popleft()
                future = pool.submit(downloader.download, url)
                running[future] = number, host
                future.add_done_callback(finished.put)

    with (
        ThreadPoolExecutor(options.connections) as pool,
        closing(Downloader(options)) as downloader,
    ):
        start_more()
        watched = time.monotonic()
        while running:
            if time.monotonic() - watched > _WATCH_SECONDS:
                watched = time.monotonic()
                downloader.cut_off_late()
            future = None
            with suppress(Empty):
                future = finished.get(timeout=_WATCH_SECONDS)
            if future:
                number, host = running.pop(future)
                free.append(host)
                start_more()
                yield number, _content(future)


def _content(future: Future) -> bytes | FetchError:
    if isinstance(body := future.result(), FetchError):
        return body
    with body:
        return bytes(body.read())
