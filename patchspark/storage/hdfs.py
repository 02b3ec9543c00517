"""HDFS without a JVM, behaving as local files do."""

import errno
import io
import os
import re
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import IO, Any
from urllib.parse import urlsplit
from xml.etree import ElementTree

from hdfs_native.fsspec import HdfsFileSystem

from patchspark.errors import InputError, PatchsparkError

_BUFFER_BYTES = 2**17
_SETTINGS_SENT_TO_YARN = "__spark_conf__/__hadoop_conf__"
_SERVER_MESSAGE = re.compile(r'RPCError\("[\w.]*?(\w+)", "(.*?)(?:\\n|"\)$)')


def hdfs_at(service: str) -> "LiteralHdfs":
    """The process's client of this service. The library's threads do not survive a fork."""
    if _opening_process() != os.getpid():
        raise PatchsparkError(
            "HDFS cannot be used in a fork of a process that has used it:"
            ' start workers with multiprocessing.get_context("spawn")'
        )
    return _client(service)


@cache
def _opening_process() -> int:
    return os.getpid()


@cache
def _client(service: str) -> "LiteralHdfs":
    """Kept here too, as fsspec empties its cache in the fork by which Spark starts Java.

    A client that is dropped there would wait for ever for its threads.
    """
    _act_as_spark_does()
    # Not `urlsplit`, which would take the capitals out of a name service.
    host, _, port = _as_in_tokens(service).removeprefix("hdfs://").partition(":")
    return LiteralHdfs(host or None, int(port) if port else None)


def _act_as_spark_does() -> None:
    """In a Spark application, use the submitter's name and settings, not this machine's."""
    if user := os.environ.get("SPARK_USER"):
        os.environ["HADOOP_USER_NAME"] = user
    if os.path.isdir(_SETTINGS_SENT_TO_YARN):
        os.environ["HADOOP_CONF_DIR"] = os.path.abspath(_SETTINGS_SENT_TO_YARN)


def _as_in_tokens(service: str) -> str:
    """Hadoop files a lone NameNode's token under its IP address. The library looks up its name."""
    tokens = Path(os.environ.get("HADOOP_TOKEN_FILE_LOCATION", ""))
    if not tokens.is_file():
        return service
    with suppress(OSError, ElementTree.ParseError):
        address = urlsplit(_default_service() if service == "hdfs://" else service)
        if address.hostname and address.port:
            numeric = f"{socket.gethostbyname(address.hostname)}:{address.port}"
            if numeric.encode() in tokens.read_bytes():
                return f"hdfs://{numeric}"
    return service


def _default_service() -> str:
    site = ElementTree.parse(Path(os.environ.get("HADOOP_CONF_DIR", ""), "core-site.xml"))
    return site.findtext("property[name='fs.defaultFS']/value", "").strip()


class LiteralHdfs(HdfsFileSystem):
    """Takes paths as they are. The base class parses them as URLs, cutting at `#` and `?`."""

    def __init__(self, host: str | None = None, port: int | None = None) -> None:
        # One named NameNode has no standby to wait minutes for, as a name service may have.
        patience = {"dfs.client.failover.max.attempts": "2"} if port else {}
        try:
            super().__init__(host, port, **patience)
        except RuntimeError as error:
            raise InputError(
                f"hdfs://{host or ''} names no NameNode ({error}): write hdfs://HOST:PORT/PATH,"
                " or set HADOOP_CONF_DIR"
            ) from None
        self._service = f"hdfs://{host or ''}" + (f":{port}" if port else "")
        self.client: Any = _Explaining(self.client, self._service)

    @classmethod
    def _strip_protocol(cls, path: str) -> str:
        return path

    def isdir(self, path: str) -> bool:
        """The base class would take a NameNode that is down for a missing folder."""
        try:
            return bool(self.info(path)["type"] == "directory")
        except FileNotFoundError:
            return False

    def mv(self, path1: str, path2: str, **settings: Any) -> None:
        """A NameNode may rename and die before it answers. Its successor then finds no source."""
        moving = self._identity(path1)
        try:
            super().mv(path1, path2, **settings)
        except OSError:
            if self.exists(path1) or not self.exists(path2) or self._identity(path2) != moving:
                raise

    def _identity(self, path: str) -> tuple[int, int]:
        status = self.info(path)
        return status["size"], status["modification_time"]

    def _open(self, path: str, mode: str = "rb", *arguments: Any, **settings: Any) -> IO[bytes]:
        file = _Explaining(super()._open(path, mode), self._service + path)
        if mode == "rb":
            return io.BufferedReader(_Reader(file), _BUFFER_BYTES)
        return io.BufferedWriter(_Writer(file), _BUFFER_BYTES)


class _Explaining:
    """Calls another object's methods, turning their Java stack traces into one-line errors."""

    def __init__(self, target: Any, name: str) -> None:
        self._target, self._name = target, name

    def __getattr__(self, method: str) -> Any:
        def call(*arguments: Any, **settings: Any) -> Any:
            path = arguments[0] if arguments and isinstance(arguments[0], str) else ""
            with _explaining(self._name + path):
                result = getattr(self._target, method)(*arguments, **settings)
                return list(result) if method == "list_status" else result

        return call


@contextmanager
def _explaining(name: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), name) from None
    except OSError as error:
        raise type(error)(f"{name}: {error}".splitlines()[0]) from None
    except RuntimeError as error:
        kind, message = "", str(error)
        if from_server := _SERVER_MESSAGE.search(message):
            kind, message = from_server.groups()
        if kind == "InvalidPathException":
            raise InputError(f"{name} cannot exist: HDFS allows no colon in a name") from None
        if message.startswith("GSSAPIError"):
            raise PermissionError(
                f"{name} needs a Kerberos ticket: run kinit, or give spark-submit --keytab"
                f" ({message})"
            ) from None
        is_denied = kind == "AccessControlException"
        raise (PermissionError if is_denied else OSError)(f"{name}: {message}") from None


class _Reader(io.RawIOBase):
    """The library's reader cannot be buffered, and panics on a seek past the end."""

    def __init__(self, file: Any) -> None:
        self._file, self._size, self._position = file, file.__len__(), 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = (0, self._position, self._size)[whence] + offset
        if position < 0:
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))
        self._position = position
        return position

    def readall(self) -> bytes:
        return self._next(self._size)

    def readinto(self, buffer: Any) -> int:
        content = self._next(len(buffer))
        buffer[: len(content)] = content
        return len(content)

    def _next(self, most: int) -> bytes:
        size = min(most, self._size - self._position)
        content = self._file.read_range(self._position, size) if size > 0 else b""
        self._position += len(content)
        return content


class _Writer(io.RawIOBase):
    def __init__(self, file: Any) -> None:
        self._file, self._position = file, 0

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def write(self, content: Any) -> int:
        size = int(self._file.write(bytes(content)))
        self._position += size
        return size

    def close(self) -> None:
        if not self.closed:
            super().close()
            self._file.close()
