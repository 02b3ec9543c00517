"""One name for a file or folder that means the same on the driver and on every executor."""

import os
import posixpath
import re
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from typing import IO, Any
from urllib.parse import quote, unquote

from patchspark.errors import InputError

_URI = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+)://([^/]*)(.*)", re.DOTALL)
_DRAFT = re.compile(r"\.[0-9a-f]{32}\.draft")
_SERVICES = {
    "hdfs": (r"[\w.-]*(:\d{1,5})?", "HOST:PORT/PATH"),
    "s3": (r"[\w.-]+", "BUCKET/PATH, with the keys and any endpoint in the AWS_* variables"),
}


@dataclass(frozen=True, order=True)
class Location:
    """An absolute path, and the HDFS service or S3 bucket that holds it (empty for local disk).

    The path is literal: no character in it is a wildcard or an escape.
    """

    service: str
    path: str

    @classmethod
    def of(cls, name: "PathLike") -> "Location":
        """Resolve a local path, or a `file://`, `hdfs://` or `s3://` URI."""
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
        shown = f"{scheme}://{authority.rpartition('@')[2]}{path.partition('?')[0]}"  # No secrets.
        if scheme not in _SERVICES:
            raise InputError(
                f"{shown}: {scheme}:// is not supported; use a local path, hdfs:// or s3://"
            )
        service, form = _SERVICES[scheme]
        if not re.fullmatch(service, authority):
            raise InputError(f"{shown}: write it as {scheme}://{form}")
        return cls(f"{scheme}://{authority}", posixpath.normpath("/" + path.lstrip("/")))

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
    def is_object(self) -> bool:
        """Whether it is in an object store, which writes a file in one step and has no folders."""
        return self.service.startswith("s3:")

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
        if self.is_object:
            from patchspark.storage.s3 import bucket_at

            return bucket_at(self.service)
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
        if self.is_object:
            return bytes(self.filesystem.cat_file(self.path))
        with self.open() as stream:
            return stream.read()

    @contextmanager
    def create(self) -> Iterator[IO[bytes]]:
        """Write the file, which appears whole when the block ends, or not at all."""
        self.parent.make_folder()
        if self.is_object:
            with self._open_for_writing() as stream:
                yield stream
            return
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

    def _open_for_writing(self) -> AbstractContextManager[IO[bytes]]:
        if self.is_object:
            return self.filesystem.uploading(self.path)
        return open(self.path, "wb") if self.is_local else self.filesystem.open(self.path, "wb")

    def write_bytes(self, content: bytes) -> None:
        with self.create() as stream:
            stream.write(content)

    def write_if_absent(self, content: bytes) -> None:
        """Of racing writers exactly one makes the file, whole; the others get FileExistsError."""
        draft = self._draft()
        if self.is_object:
            self.filesystem.put_if_absent(self.path, content, probe=draft.path)
            return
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
        elif not self.is_object:
            self.filesystem.makedirs(self.path, exist_ok=True)

    def move_to(self, target: "Location") -> None:
        """Rename this file. One at `target` is replaced in one step."""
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
