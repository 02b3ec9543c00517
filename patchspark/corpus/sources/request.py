"""Fetches one URL, within limits, trying again where that may help."""

import asyncio
import random
import re
import socket
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from tempfile import SpooledTemporaryFile
from typing import IO
from urllib.parse import quote, urljoin

import aiohttp
from yarl import URL

from patchspark.corpus.sources.connections import AGENT, Connections
from patchspark.corpus.sources.files import FetchError
from patchspark.options.ingest import IngestOptions
from patchspark.storage.location import Location
from patchspark.storage.walk import find

_REDIRECTS = (301, 302, 303, 307, 308)
_PASSING_STATUSES = (408, 425, 429, *range(500, 600))
_OPT_OUTS = ("noai", "noimageai", "noindex", "noimageindex", "none")
_RULES_WITH_VALUES = ("unavailable_after", "max-snippet", "max-image-preview", "max-video-preview")
_ORIGIN = re.compile(r"[^/]*//[^/?#]*")
_MAX_REDIRECTS = 10
_FIRST_PAUSE_SECONDS = 0.5
_MAX_PAUSE_SECONDS = 30
_URL_PUNCTUATION = "%/:?#[]@!$&'()*+,;="
_IN_MEMORY_BYTES = 2**21
"""A larger body waits on disk, so that memory does not grow with connections times size."""


class _PassingError(FetchError):
    """A failure that may be gone after a pause."""

    def __init__(self, reason: str, pause: float = 0) -> None:
        super().__init__(reason)
        self.pause = pause


@dataclass(frozen=True)
class Downloader:
    connections: Connections
    options: IngestOptions

    async def download(self, url: str) -> IO[bytes] | FetchError:
        """The body, to be read and closed, or why there is none."""
        tries = 0
        while True:
            tries += 1
            try:
                return await self._attempt(url)
            except _PassingError as error:
                if tries > self.options.retries:
                    return FetchError(f"{error}, after {tries} attempts" if tries > 1 else error)
                backed_off = _FIRST_PAUSE_SECONDS * 2 ** min(tries - 1, 10) * random.uniform(1, 1.5)
                await asyncio.sleep(min(max(error.pause, backed_off), _MAX_PAUSE_SECONDS))
            except FetchError as error:
                return error

    async def _attempt(self, url: str) -> IO[bytes]:
        if url[:5].lower() == "file:":
            return self._open_file(url)
        try:
            async with asyncio.timeout(seconds := self.options.timeout):
                return await self._follow(url)
        except TimeoutError:
            raise FetchError(f"not done in {seconds:g} s: see --timeout") from None
        except (
            aiohttp.ClientError,
            aiohttp.http.HttpProcessingError,
            OSError,
            ValueError,
        ) as error:
            raise _explained(error) from None

    async def _follow(self, url: str) -> IO[bytes]:
        for _ in range(_MAX_REDIRECTS + 1):
            async with await self.connections.get(_as_written(url)) as response:
                if response.status not in _REDIRECTS or "Location" not in response.headers:
                    return await self._body(response)
                url = urljoin(url, response.headers["Location"])
            if not url.lower().startswith(("http://", "https://")):
                raise FetchError(f"redirected to {url:.200}, which is not http or https")
        raise FetchError(f"more than {_MAX_REDIRECTS} redirects")

    async def _body(self, response: aiohttp.ClientResponse) -> IO[bytes]:
        if response.status != 200:
            reason = f"HTTP {response.status} {response.reason or ''}".strip()
            if response.status in _PASSING_STATUSES:
                raise _PassingError(reason, _seconds_until(response.headers.get("Retry-After", "")))
            raise FetchError(reason)
        rules = response.headers.getall("X-Robots-Tag", ())
        if not self.options.ignore_opt_outs and (rule := _opt_out(rules)):
            raise FetchError(f"its owner has opted out, with X-Robots-Tag: {rule}")
        self._check_size(response.content_length or 0)
        body = SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        try:
            while chunk := await response.content.readany():
                body.write(chunk)
                self._check_size(body.tell())
        except BaseException:
            body.close()
            raise
        body.seek(0)
        return body

    def _open_file(self, url: str) -> IO[bytes]:
        if not self.options.allow_private_urls:
            raise FetchError("a file:// URL is private: see --allow-private-urls")
        with suppress(OSError, ValueError):
            if (found := find(Location.of(url))).stamp:
                self._check_size(found.size)
                return found.location.open()
        raise FetchError("not a readable file")

    def _check_size(self, size: int) -> None:
        if size > (limit := self.options.max_download_mb) * 1e6:
            raise FetchError(f"larger than {limit:g} MB: see --max-download-mb")


def _as_written(url: str) -> URL:
    """Escapes what must be and nothing else: normalising would break a signed URL."""
    origin = match[0] if (match := _ORIGIN.match(url)) else ""
    rest = url[len(origin) :]
    origin = origin if origin.isascii() else str(URL(origin))
    return URL(quote(origin + rest, _URL_PUNCTUATION, errors="surrogateescape"), encoded=True)


def _opt_out(headers: Iterable[str]) -> str | None:
    """A rule after `NAME:` is for that crawler alone, as are those that follow it."""
    for header in headers:
        agent = AGENT
        for rule in header.lower().split(","):
            first, colon, rest = map(str.strip, rule.partition(":"))
            if colon and first not in _RULES_WITH_VALUES and " " not in first:
                agent, rule = first, rest
            if (
                agent in (AGENT, "*")
                and ":" not in rule
                and (found := set(rule.split()).intersection(_OPT_OUTS))
            ):
                return min(found)
    return None


def _seconds_until(retry_after: str) -> float:
    with suppress(ValueError, OverflowError):
        if retry_after.isdigit():
            return float(retry_after)
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    return 0


def _explained(error: Exception) -> FetchError:
    """Unknown names and refused connections are common in old lists, and a pause seldom helps."""
    cause = getattr(error, "os_error", error)
    if isinstance(error, aiohttp.ClientProxyConnectionError):
        return FetchError(f"cannot reach the proxy {error.host}:{error.port}: {cause}")
    if isinstance(error, aiohttp.ClientHttpProxyError):
        kind = _PassingError if error.status in _PASSING_STATUSES else FetchError
        return kind(f"the proxy answered HTTP {error.status} {error.message}")
    if isinstance(error, aiohttp.InvalidURL):
        return FetchError("not a valid URL: escape any `/`, `?` or `#` in its password")
    if isinstance(cause, socket.gaierror):
        kind = _PassingError if cause.errno == socket.EAI_AGAIN else FetchError
        return kind(f"the host was not found: {cause.strerror}")
    if isinstance(cause, ConnectionRefusedError):
        return FetchError("the connection was refused")
    broken = (aiohttp.ServerDisconnectedError, aiohttp.ClientPayloadError, aiohttp.ClientOSError)
    if isinstance(cause, (ConnectionError, *broken)):
        return _PassingError(f"the connection broke: {cause}")
    return FetchError(getattr(cause, "strerror", None) or f"{type(cause).__name__}: {cause}")
