"""HTTP connections that keep to public addresses, and that can be cut off from outside."""

import ipaddress
import socket
import ssl
import time
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from urllib3 import HTTPConnectionPool, HTTPSConnectionPool, PoolManager
from urllib3.connection import HTTPConnection, HTTPSConnection
from urllib3.util.connection import create_connection

from patchspark.corpus.sources.files import FetchError

_NAT64 = ipaddress.ip_network("64:ff9b::/96")


@dataclass(eq=False)
class Attempt:
    """One try at a URL. Socket timeouts alone would let a server drip bytes for ever."""

    deadline: float
    allow_private: bool
    connection: socket.socket | None = None

    @property
    def seconds_left(self) -> float:
        return max(self.deadline - time.monotonic(), 0.001)

    @property
    def is_late(self) -> bool:
        return time.monotonic() >= self.deadline

    def cut_off(self) -> None:
        if connection := self.connection:
            with suppress(OSError):  # The plain socket's method leaves a TLS reader intact.
                socket.socket.shutdown(connection, socket.SHUT_RDWR)


current_attempt: ContextVar[Attempt] = ContextVar("current_attempt")


def is_public(address: str) -> bool:
    """An IPv6 address that wraps an IPv4 one is judged by that."""
    parsed = ipaddress.ip_address(address)
    if isinstance(parsed, ipaddress.IPv6Address):
        translated = ipaddress.IPv4Address(parsed.packed[-4:]) if parsed in _NAT64 else None
        parsed = parsed.ipv4_mapped or parsed.sixtofour or translated or parsed
    return parsed.is_global and not (parsed.is_multicast or parsed.is_reserved)


class _Connection(HTTPConnection):
    def _new_conn(self) -> socket.socket:
        """Connect to the very address that was checked: a second look-up could give another."""
        attempt = current_attempt.get()
        found = socket.getaddrinfo(self.host, self.port, type=socket.SOCK_STREAM)
        addresses = [str(entry[4][0]) for entry in found]
        allowed = [address for address in addresses if attempt.allow_private or is_public(address)]
        if not allowed:
            raise FetchError(f"{addresses[0]} is a private address: see --allow-private-urls")
        for address in allowed[:-1]:
            with suppress(OSError):
                return self._connect(address, attempt.seconds_left / len(allowed))
        return self._connect(allowed[-1], attempt.seconds_left)

    def _connect(self, address: str, seconds: float) -> socket.socket:
        return create_connection((address, self.port), seconds, socket_options=self.socket_options)

    def getresponse(self) -> Any:
        current_attempt.get().connection = self.sock
        return super().getresponse()


class _SecureConnection(_Connection, HTTPSConnection):
    pass


class _Pool(HTTPConnectionPool):
    ConnectionCls = _Connection


class _SecurePool(HTTPSConnectionPool):
    ConnectionCls = _SecureConnection


def pool_manager(hosts: int, per_host: int) -> PoolManager:
    # One context for all connections: loading the certificates takes longer than a download.
    manager = PoolManager(hosts, maxsize=per_host, ssl_context=ssl.create_default_context())
    manager.pool_classes_by_scheme = {"http": _Pool, "https": _SecurePool}
    return manager
