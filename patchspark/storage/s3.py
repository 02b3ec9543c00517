"""A bucket of an S3 store, behaving as a folder of files as far as it can.

boto3 finds the endpoint and the keys, in the AWS_* variables, ~/.aws or the machine's role.
"""

import errno
import logging
import os
import tempfile
import time
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import cache, cached_property
from typing import IO, Any

import boto3
from boto3.exceptions import Boto3Error
from botocore import UNSIGNED
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError
from fsspec.spec import AbstractBufferedFile, AbstractFileSystem

from patchspark.errors import InputError

logger = logging.getLogger(__name__)

_REQUESTS_AT_ONCE = 32
_READ_AHEAD_BYTES = 1 << 20
_CONFLICT_TRIES = 8
_ERRORS = {
    403: errno.EACCES,
    404: errno.ENOENT,
    409: errno.EBUSY,
    412: errno.EEXIST,
    501: errno.ENOSYS,
}


def bucket_at(service: str) -> "Bucket":
    """Each process has its own connections, and a changed setting makes new ones."""
    settings = tuple(item for item in os.environ.items() if item[0].startswith("AWS_"))
    return _bucket(service.removeprefix("s3://"), os.getpid(), settings)


@cache
def _bucket(name: str, *identity: object) -> "Bucket":
    return Bucket(name)


class Bucket(AbstractFileSystem):
    """A path is a slash and a key, taken as it is. A folder is there while it holds a file."""

    cachable = False

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name, self._honours_conditions = name, False

    @cached_property
    def _client(self) -> Any:
        is_public = os.environ.get("AWS_NO_SIGN_REQUEST", "").lower() in ("1", "yes", "true")
        settings = Config(
            signature_version=UNSIGNED if is_public else None,
            retries={"mode": "standard"},
            connect_timeout=10,
            max_pool_connections=_REQUESTS_AT_ONCE,
            # Many stores other than Amazon's refuse its newer checksums. We keep our own.
            request_checksum_calculation="when_required",
            response_checksum_validation="when_required",
        )
        return boto3.Session().client("s3", config=settings)

    @classmethod
    def _strip_protocol(cls, path: str) -> str:
        return path

    def _ask(self, request: str, path: str, **arguments: Any) -> Any:
        with self._explaining(path):
            return getattr(self._client, request)(Bucket=self.name, Key=path[1:], **arguments)

    def _pages(self, folder: str, **arguments: Any) -> Iterator[dict[str, Any]]:
        with self._explaining(folder):
            pages = self._client.get_paginator("list_objects_v2")
            yield from pages.paginate(Bucket=self.name, Prefix=_prefix(folder), **arguments)

    def info(self, path: str, **unused: Any) -> dict[str, Any]:
        if path != "/":
            with suppress(FileNotFoundError):
                found = self._ask("head_object", path)
                return _file_info(path, found["ContentLength"], found)
        if not self.isdir(path):
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), self._uri(path))
        return _folder_info(path)

    def exists(self, path: str, **unused: Any) -> bool:
        """The base class would take a store that is down, or wrong keys, for a missing file."""
        with suppress(FileNotFoundError):
            return bool(self.info(path))
        return False

    def isdir(self, path: str) -> bool:
        return bool(next(self._pages(path, MaxKeys=1)).get("Contents")) or path == "/"

    def modified(self, path: str) -> datetime:
        return self.info(path)["modified"]

    def ls(self, path: str, detail: bool = True, **unused: Any) -> list[Any]:
        listed = []
        for page in self._pages(path, Delimiter="/"):
            for found in page.get("Contents", ()):
                if not found["Key"].endswith("/"):  # A console's mark for an empty folder.
                    listed.append(_file_info("/" + found["Key"], found["Size"], found))
            for found in page.get("CommonPrefixes", ()):
                if (folder := "/" + found["Prefix"][:-1]).rpartition("/")[2] in ("", ".", ".."):
                    logger.warning("Passed over, as it is not a path: %s/", self._uri(folder))
                else:
                    listed.append(_folder_info(folder))
        return listed if detail else [entry["name"] for entry in listed]

    def _open(self, path: str, mode: str = "rb", *unused: Any, **others: Any) -> Any:
        return _Reader(self, path, mode, _READ_AHEAD_BYTES)

    def cat_file(
        self, path: str, start: int | None = None, end: int | None = None, **arguments: Any
    ) -> bytes:
        if end is not None:
            arguments["Range"] = f"bytes={start or 0}-{end - 1}"
        with self._explaining(path):
            return bytes(self._ask("get_object", path, **arguments)["Body"].read())

    @contextmanager
    def uploading(self, path: str) -> Iterator[IO[bytes]]:
        """A file that appears whole when the block ends, or not at all."""
        with tempfile.TemporaryDirectory() as folder:
            draft = os.path.join(folder, "draft")
            with open(draft, "wb") as stream:
                yield stream
            with self._explaining(path), open(draft, "rb") as stream:
                self._client.upload_fileobj(stream, self.name, path[1:])

    def put_if_absent(self, path: str, content: bytes, probe: str) -> None:
        """Of racing writers exactly one succeeds. `probe` is a free path, to test that on."""
        if not self._honours_conditions:
            self._require_conditions(probe)
        self._put_new(path, content)

    def _put_new(self, path: str, content: bytes) -> None:
        mark = {"writer": uuid.uuid4().hex}
        for attempt in range(_CONFLICT_TRIES):
            try:
                self._ask("put_object", path, Body=content, IfNoneMatch="*", Metadata=mark)
                return
            except FileExistsError:
                # A request whose answer was lost is sent again, and then meets its own file.
                stored = self._ask("head_object", path)["Metadata"]
                if mark["writer"] in stored.values():
                    return
                raise
            except OSError as error:
                # Two puts met in flight, and neither may have won.
                if error.errno != errno.EBUSY or attempt == _CONFLICT_TRIES - 1:
                    raise
                time.sleep(0.05 * 2**attempt)

    def _require_conditions(self, probe: str) -> None:
        try:
            self._put_new(probe, b"")
            self._put_new(probe, b"")
        except FileExistsError:
            self._honours_conditions = True
            return
        except OSError as error:
            if error.errno != errno.ENOSYS:
                raise
        finally:
            with suppress(OSError):
                self._ask("delete_object", probe)
        raise InputError(
            f"the store behind s3://{self.name} does not honour a conditional put (If-None-Match),"
            " so two writers could undo each other's commits: upgrade it, or use another place"
        )

    def mv(self, path1: str, path2: str, **unused: Any) -> None:
        """The target changes in one step; the source goes in a second."""
        with self._explaining(path1):
            self._client.copy({"Bucket": self.name, "Key": path1[1:]}, self.name, path2[1:])
        self._ask("delete_object", path1)

    def rm(self, path: str, *unused: Any, **others: Any) -> None:
        below = [
            "/" + each["Key"] for page in self._pages(path) for each in page.get("Contents", ())
        ]
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
            list(pool.map(lambda each: self._ask("delete_object", each), below or [path]))

    def _uri(self, path: str) -> str:
        return f"s3://{self.name}{path}"

    @contextmanager
    def _explaining(self, path: str) -> Iterator[None]:
        try:
            yield
        except NoCredentialsError:
            raise InputError(
                f"there are no keys for s3://{self.name}: set AWS_ACCESS_KEY_ID and"
                " AWS_SECRET_ACCESS_KEY, or AWS_PROFILE; for a public bucket, AWS_NO_SIGN_REQUEST=1"
            ) from None
        except ClientError as error:
            said, status = error.response["Error"], error.response["ResponseMetadata"]
            if said.get("Code") == "NoSuchBucket":
                raise InputError(f"there is no bucket s3://{self.name}: check its name") from None
            number = _ERRORS.get(status["HTTPStatusCode"], errno.EIO)
            raise OSError(
                number, said.get("Message") or said.get("Code"), self._uri(path)
            ) from None
        except (BotoCoreError, Boto3Error) as error:
            raise ConnectionError(f"{self._uri(path)}: {error}") from None


class _Reader(AbstractBufferedFile):
    def _fetch_range(self, start: int, end: int) -> bytes:
        """A file that is replaced meanwhile fails, and is never read half old and half new."""
        if start >= min(end, self.size):
            return b""
        return self.fs.cat_file(self.path, start, min(end, self.size), IfMatch=self.details["etag"])


def _prefix(folder: str) -> str:
    return f"{folder}/".lstrip("/")


def _file_info(path: str, size: int, found: dict[str, Any]) -> dict[str, Any]:
    state = {"etag": found["ETag"], "modified": found["LastModified"]}
    return {"name": path, "type": "file", "size": size, **state}


def _folder_info(path: str) -> dict[str, Any]:
    return {"name": path, "type": "directory", "size": 0, "etag": ""}
