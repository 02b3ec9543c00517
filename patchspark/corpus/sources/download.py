"""Fetches one URL, within limits, trying again where that may help."""

import random
import socket
import threading
import time
from contextlib import suppress
from http.client import HTTPException
from tempfile import SpooledTemporaryFile
from typing import IO
from urllib.parse import urljoin

from urllib3 import BaseHTTPResponse, Retry
from urllib3.exceptions import HTTPError, IncompleteRead, InvalidHeader, ProtocolError

from patchspark import __version__
from patchspark.corpus.sources.connections import Attempt, current_attempt, pool_manager
from patchspark.corpus.sources.files import FetchError
from patchspark.options.ingest import IngestOptions
from patchspark.storage.location import Location
from patchspark.storage.walk import find

_HEADERS = {"User-Agent": f"patchspark/{__version__}", "Accept": "*/*"}
_PASSING_STATUSES = (408, 425, 429, 500, 502, 503, 504)
_MAX_REDIRECTS = 10
_FIRST_PAUSE_SECONDS = 0.5
_MAX_PAUSE_SECONDS = 30
_CHUNK_BYTES = 2**19
_IN_MEMORY_BYTES = 2**21
"""A larger body waits on disk, so that memory does not grow with connections times size."""


class _PassingError(FetchError):
    """A failure that may be gone after a pause."""

    def __init__(self, reason: str, pause: float = 0) -> None:
        super().__init__(reason)
        self.pause = pause


class Downloader:
    """Threads share one. Its owner must call `cut_off_late` several times a second."""

    def __init__(self, options: IngestOptions) -> None:
        self._options = options
        self._manager = pool_manager(2 * options.connections, options.per_host)
        self._attempts: set[Attempt] = set()
        self._closed = threading.Event()

    def download(self, url: str) -> IO[bytes] | FetchError:
        """The body, to be read and closed, or why there is none."""
        tries = 0
        while True:
            tries += 1
            try:
                return self._attempt(url)
            except _PassingError as error:
                backed_off = _FIRST_PAUSE_SECONDS * 2 ** min(tries - 1, 10) * random.uniform(1, 1.5)
                pause = min(max(error.pause, backed_off), _MAX_PAUSE_SECONDS)
                if tries > self._options.retries or self._closed.wait(pause):
                    return FetchError(f"{error}, after {tries} attempts" if tries > 1 else error)
            except FetchError as error:
                return error

    def cut_off_late(self) -> None:
        for attempt in self._attempts.copy():
            if attempt.is_late:
                attempt.cut_off()

    def close(self) -> None:
        self._closed.set()
        for attempt in self._attempts.copy():
            attempt.deadline = 0
        self.cut_off_late()
        self._manager.clear()

    def _attempt(self, url: str) -> IO[bytes]:
        if url[:5].lower() == "file:":
            return self._open_file(url)
        options = self._options
        attempt = Attempt(time.monotonic() + options.timeout, options.allow_private_urls)
        current_attempt.set(attempt)
        self._attempts.add(attempt)
        try:
            return self._follow(url, attempt)
        except (HTTPError, HTTPException, OSError, ValueError) as error:
            if attempt.is_late:
                raise FetchError(f"not done in {options.timeout:g} s: see --timeout") from None
            raise _explained(error) from None
        finally:
            self._attempts.discard(attempt)

    def _follow(self, url: str, attempt: Attempt) -> IO[bytes]:
        for _ in range(_MAX_REDIRECTS + 1):
            if attempt.is_late:
                raise TimeoutError
            response = self._manager.urlopen(
                "GET",
                url,
                headers=_HEADERS,
                redirect=False,
                retries=False,
                timeout=attempt.seconds_left,
                preload_content=False,
            )
            try:
                if not (target := response.get_redirect_location()):
                    return self._body(response, attempt)
            finally:
                attempt.connection = None
                response.close()  # A body that was read in full has freed its connection for reuse.
                response.release_conn()
            url = urljoin(url, _as_sent(target))
            if not url.lower().startswith(("http://", "https://")):
                raise FetchError(f"redirected to {url:.200}, which is not http or https")
        raise FetchError(f"more than {_MAX_REDIRECTS} redirects")

    def _body(self, response: BaseHTTPResponse, attempt: Attempt) -> IO[bytes]:
        if response.status != 200:
            raise _refusal(response)
        self._check_size(response.length_remaining or 0)
        body = SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        try:
            for chunk in response.stream(_CHUNK_BYTES):
                body.write(chunk)
                self._check_size(body.tell())
            if attempt.is_late:  # Being cut off looks like the end of a body of unknown length.
                raise TimeoutError
        except BaseException:
            body.close()
            raise
        body.seek(0)
        return body

    def _open_file(self, url: str) -> IO[bytes]:
        if not self._options.allow_private_urls:
            raise FetchError("a file:// URL is private: see --allow-private-urls")
        found = find(Location.of(url))
        self._check_size(found.size)
        with suppress(OSError):
            if found.stamp:
                return found.location.open()
        raise FetchError("not a readable file")

    def _check_size(self, size: int) -> None:
        if size > (limit := self._options.max_download_mb) * 1e6:
            raise FetchError(f"larger than {limit:g} MB: see --max-download-mb")


def _as_sent(header: str) -> str:
    """Headers are read as Latin-1, but servers put UTF-8 in a redirect."""
    return header.encode("latin-1").decode(errors="replace")


def _refusal(response: BaseHTTPResponse) -> FetchError:
    reason = f"HTTP {response.status} {response.reason or ''}".strip()
    if response.status not in _PASSING_STATUSES:
        return FetchError(reason)
    with suppress(InvalidHeader, ValueError, OverflowError):
        return _PassingError(reason, Retry().get_retry_after(response) or 0)
    return _PassingError(reason)


def _explained(error: Exception) -> FetchError:
    """Unknown names and refused connections are common in old lists, and a pause seldom helps."""
    cause = error.args[-1] if isinstance(error, ProtocolError) else error
    if isinstance(cause, socket.gaierror):
        kind = _PassingError if cause.errno == socket.EAI_AGAIN else FetchError
        return kind(f"the host was not found: {cause.strerror}")
    if isinstance(cause, ConnectionRefusedError):
        return FetchError("the connection was refused")
    if isinstance(cause, ConnectionError | IncompleteRead | HTTPException):
        return _PassingError(f"the connection broke: {cause}")
    return FetchError(f"{type(cause).__name__}: {cause}")
