"""HTTP sessions that keep to public addresses."""

import errno
import ipaddress
import socket
import ssl
from functools import cache
from typing import Any

import aiohttp

from patchspark import __version__

_NAT64 = ipaddress.ip_network("64:ff9b::/96")
_HEADER_BYTES = 2**16


def new_session(*, allow_private: bool) -> aiohttp.ClientSession:
    connector = aiohttp.TCPConnector(
        ssl=_tls_context(ssl.get_default_verify_paths()),
        socket_factory=None if allow_private else _public_socket,
        keepalive_timeout=2,
    )
    return aiohttp.ClientSession(
        connector=connector,
        headers={"User-Agent": f"patchspark/{__version__}"},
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
    if not is_public(address):
        raise OSError(errno.EACCES, f"{address} is a private address: see --allow-private-urls")
    return socket.socket(family, kind, protocol)


@cache
def _tls_context(trusted: ssl.DefaultVerifyPaths) -> ssl.SSLContext:
    """Kept for each set of trusted certificates, as loading them takes longer than a download."""
    return ssl.create_default_context()
