"""One name for a file or folder that means the same on the driver and on every executor."""

import os
import posixpath
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import IO, Any
from urllib.parse import quote, unquote

from patchspark.errors import InputError

_URI = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+)://([^/]*)(.*)", re.DOTALL)
_DRAFT = re.compile(r"\.[0-9a-f]{32}\.draft")
_HDFS_SERVICE = re.compile(r"[\w.-]*(:\d{1,5})?")


@dataclass(frozen=True, order=True)
class Location:
    """An absolute path, and the HDFS service that holds it (empty for local disk).

    The path is literal: no character in it is a wildcard or an escape.
    """

    service: str
    path: str

    @classmethod
    def of(cls, name: "PathLike") -> "Location":
        """Resolve a local path, a `file://` URI or an `hdfs://` URI."""
        if isinstance(name, Location):
            return name
        text = os.fspath(name)
        if not text:
            raise InputError("a path is empty: name a file or folder")
        match = _URI.fullmatch(text)
        if not match:
            return cls("", os.path.abspath(os.path.expanduser(text)))
        scheme, authority, path = match[1].lower(), match[2], match[3]
        if scheme == "file":
            return cls("", os.path.abspath(unquote(path)))
        if scheme == "hdfs":
            if not _HDFS_SERVICE.fullmatch(authority):
                raise InputError(f"{text}: write an HDFS path as hdfs://HOST:PORT/PATH")
            return cls(f"hdfs://{authority}", posixpath.normpath("/" + path.lstrip("/")))
        raise InputError(f"{text}: {scheme}:// is not supported; use a local path or hdfs://")

    def __str__(self) -> str:
        return self.service + self.path

    def __truediv__(self, name: str) -> "Location":
        return Location(self.service, posixpath.join(self.path, name))

    @property
    def uri(self) -> str:
        """The percent-encoded URI, for libraries that take one."""
        return (self.service or "file://") + quote(self.path)

    @property
    def is_local(self) -> bool:
        return not self.service

    @property
    def is_draft(self) -> bool:
        """Whether this is a file that `create` has not finished, as a killed task leaves."""
        return bool(_DRAFT.fullmatch(self.name))

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def parent(self) -> "Location":
        return Location(self.service, posixpath.dirname(self.path))

    @property
    def filesystem(self) -> Any:
        """The fsspec file system that holds this location."""
        if self.is_local:
            from fsspec.implementations.local import LocalFileSystem

            return LocalFileSystem()
        from patchspark.storage.hdfs import hdfs_at

        return hdfs_at(self.service)

    def exists(self) -> bool:
        return os.path.exists(self.path) if self.is_local else self.filesystem.exists(self.path)

    def is_folder(self) -> bool:
        return os.path.isdir(self.path) if self.is_local else self.filesystem.isdir(self.path)

    def real(self) -> "Location":
        """With local links resolved, so that two names of one file compare equal."""
        return Location("", os.path.realpath(self.path)) if self.is_local else self

    def nearest_existing(self) -> "Location":
        """This or its nearest ancestor that is there, if only as a broken link."""
        is_there = os.path.lexists(self.path) if self.is_local else self.exists()
        return self if is_there else self.parent.nearest_existing()

    def children(self) -> list["Location"]:
        """What the folder holds, sorted; nothing if it does not exist."""
        return [self / name for name in sorted(self.names())]

    def names(self) -> list[str]:
        """The names of `children`, in no order."""
        if not self.is_folder():
            return []
        if self.is_local:
            return os.listdir(self.path)
        return [posixpath.basename(path) for path in self.filesystem.ls(self.path, detail=False)]

    def open(self) -> IO[bytes]:
        return open(self.path, "rb") if self.is_local else self.filesystem.open(self.path, "rb")

    def read_bytes(self) -> bytes:
        with self.open() as stream:
            return stream.read()

    @contextmanager
    def create(self) -> Iterator[IO[bytes]]:
        """Write the file, which appears whole when the block ends, or not at all."""
        self.parent.make_folder()
        draft = self._draft()
        try:
            with draft._open_for_writing() as stream:
                yield stream
            draft.move_to(self)
        except BaseException:
            draft.remove()
            raise

    @contextmanager
    def create_durably(self) -> Iterator[IO[bytes]]:
        """Write a new file in place. When the block ends it is on the disk, or else deleted."""
        self.parent.make_folder()
        try:
            with self._open_for_writing() as stream:
                yield stream
                if self.is_local:
                    stream.flush()
                    os.fsync(stream.fileno())
        except BaseException:
            self.remove()
            raise

    def _open_for_writing(self) -> IO[bytes]:
        return open(self.path, "wb") if self.is_local else self.filesystem.open(self.path, "wb")

    def write_bytes(self, content: bytes) -> None:
        with self.create() as stream:
            stream.write(content)

    def write_if_absent(self, content: bytes) -> None:
        """Of racing writers exactly one makes the file, whole; the others get FileExistsError."""
        draft = self._draft()
        with draft.create_durably() as stream:
            stream.write(content)
        try:
            if self.is_local:
                os.link(draft.path, self.path)
            else:
                self.filesystem.mv(draft.path, self.path, overwrite=False)
        finally:
            draft.remove()

    def _draft(self) -> "Location":
        return self.parent / f".{uuid.uuid4().hex}.draft"

    def make_folder(self) -> None:
        if self.is_local:
            os.makedirs(self.path, exist_ok=True)
        else:
            self.filesystem.makedirs(self.path, exist_ok=True)

    def move_to(self, target: "Location") -> None:
        """Rename this file in one step, replacing a file at `target`."""
        target.parent.make_folder()
        if self.is_local:
            os.replace(self.path, target.path)
        else:
            self.filesystem.mv(self.path, target.path, overwrite=True)

    def remove(self) -> None:
        """Delete the file, or the folder and all below it, if it is there."""
        with suppress(FileNotFoundError):
            if self.is_local and not self.is_folder():
                os.remove(self.path)
            else:
                self.filesystem.rm(self.path, recursive=True)


PathLike = str | os.PathLike[str] | Location
