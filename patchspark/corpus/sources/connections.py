"""HTTP sessions that keep to public addresses, directly or through a proxy."""

import asyncio
import errno
import ipaddress
import socket
import ssl
import urllib.request
from contextlib import AsyncExitStack
from functools import cache
from typing import Any

import aiohttp
from yarl import URL

from patchspark import __version__

AGENT = "patchspark"
_NAT64 = ipaddress.ip_network("64:ff9b::/96")
_HEADER_BYTES = 2**16


class Proxies:
    """`http_proxy`, `https_proxy`, `all_proxy` and `no_proxy`, in either case."""

    def __init__(self) -> None:
        self._settings = urllib.request.getproxies_environment()

    def for_url(self, url: URL) -> str | None:
        proxy = self._settings.get(url.scheme) or self._settings.get("all")
        bypasses = urllib.request.proxy_bypass_environment  # type: ignore[attr-defined]
        if not proxy or bypasses(f"{url.raw_host}:{url.port}", self._settings):
            return None
        proxy = proxy if "://" in proxy else f"http://{proxy}"
        if not proxy.lower().startswith(("http://", "https://")):
            raise OSError(errno.EPROTO, "the proxy in the environment is not http or https")
        return proxy


class Connections(AsyncExitStack):
    """The connections of one worker, which are closed when its block ends."""

    def __init__(self, proxies: Proxies, allow_private: bool) -> None:
        super().__init__()
        self._proxies, self._allow_private = proxies, allow_private
        self._sessions: dict[bool, aiohttp.ClientSession] = {}

    async def get(self, url: URL) -> aiohttp.ClientResponse:
        """A proxy may itself be private, so then it is the URL's host that is judged."""
        proxy = self._proxies.for_url(url)
        if proxy and not self._allow_private:
            await _require_public_host(url)
        guarded = not (proxy or self._allow_private)
        if guarded not in self._sessions:
            self._sessions[guarded] = await self.enter_async_context(_new_session(guarded))
        return await self._sessions[guarded].get(url, allow_redirects=False, proxy=proxy)


def _new_session(guarded: bool) -> aiohttp.ClientSession:
    connector = aiohttp.TCPConnector(
        ssl=_tls_context(ssl.get_default_verify_paths()),
        socket_factory=_public_socket if guarded else None,
        keepalive_timeout=2,
    )
    return aiohttp.ClientSession(
        connector=connector,
        headers={"User-Agent": f"{AGENT}/{__version__}"},
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(),
        max_line_size=_HEADER_BYTES,
        max_field_size=_HEADER_BYTES,
    )


def is_public(address: str) -> bool:
    """An IPv6 address that wraps an IPv4 one is judged by that."""
    parsed = ipaddress.ip_address(address)
    if isinstance(parsed, ipaddress.IPv6Address):
        translated = ipaddress.IPv4Address(parsed.packed[-4:]) if parsed in _NAT64 else None
        parsed = parsed.ipv4_mapped or parsed.sixtofour or translated or parsed
    return parsed.is_global and not (parsed.is_multicast or parsed.is_reserved)


def _public_socket(resolved: Any) -> socket.socket:
    """Judges the very address that is connected to: a second look-up could give another."""
    family, kind, protocol, _, (address, *_) = resolved
    _require_public(address)
    return socket.socket(family, kind, protocol)


async def _require_public_host(url: URL) -> None:
    """The proxy chooses among the host's addresses, so all of them must be public."""
    try:
        found = await asyncio.get_running_loop().getaddrinfo(url.raw_host, url.port)
    except socket.gaierror as error:
        reason = "so its address cannot be checked for the proxy: see --allow-private-urls"
        raise socket.gaierror(error.errno, f"{error.strerror}, {reason}") from None
    for *_, (address, *_) in found:
        _require_public(str(address))


def _require_public(address: str) -> None:
    if not is_public(address):
        raise OSError(errno.EACCES, f"{address} is a private address: see --allow-private-urls")


@cache
def _tls_context(trusted: ssl.DefaultVerifyPaths) -> ssl.SSLContext:
    """Kept for each set of trusted certificates, as loading them takes longer than a download."""
    return ssl.create_default_context()
