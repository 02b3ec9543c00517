"""Tar and zip files behind one interface: list the members once, then open any by its key."""

import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import IO, Any, Self, cast

import pyarrow as pa

from patchspark.corpus.sources.unzip import open_member

ARCHIVE_SUFFIXES = (".zip", ".tar", ".tgz", ".tbz2", ".txz", ".tar.gz", ".tar.bz2", ".tar.xz")

# zipfile raises RuntimeError for a member that is encrypted, or packed by an unknown method.
READ_ERRORS = (
    *(OSError, EOFError, LookupError, RuntimeError, ValueError),
    *(tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, pa.ArrowException),
)

_COMPRESSIONS = {b"\x1f\x8b\x08": "gz", b"BZh": "bz2", b"\xfd7z": "xz"}
_ZIP_NAME_IS_UTF8 = 0x800
_TAR_HEADERS = (b"L", b"K", b"x", b"g", b"X")
_MAX_TAR_HEADER_BYTES = 2**22
_MAX_PADDING_MB = 64


@dataclass(frozen=True)
class Member:
    name: str
    key: int
    size: int
    lead: int = 0
    """How many bytes must be decompressed to reach it."""
    checksum: int | None = None
    packed_size: int | None = None
    """If it is packed on its own, so that the next member can be reached without unpacking it."""


class Tar:
    def __init__(self, stream: IO[bytes], compression: str) -> None:
        mode = cast(Any, f"r:{compression}")
        self._tar: Any = tarfile.open(fileobj=stream, mode=mode, tarinfo=_TarEntry)  # noqa: SIM115
        self._is_compressed = bool(compression)

    def members(self) -> Iterator[Member]:
        files: dict[str, tarfile.TarInfo] = {}
        for entry in self._tar:
            data = files.get(entry.linkname) if entry.islnk() else entry
            if data and data.isreg():
                files[entry.name] = data
                lead = data.offset_data * self._is_compressed
                yield Member(entry.name, data.offset_data, data.size, lead)
        self._check_end()

    def open(self, key: int, size: int) -> IO[bytes]:
        entry = tarfile.TarInfo()
        entry.offset_data, entry.size = key, size
        return self._tar.extractfile(entry)

    def _check_end(self) -> None:
        """`tarfile` takes a damaged or missing header for the end, and loses the rest silently."""
        stream = self._tar.fileobj
        is_cut = stream.tell() < self._tar.offset + tarfile.BLOCKSIZE
        # Reading to the very end also has the decompressor check its checksum.
        rest = islice(iter(lambda: stream.read(2**20), b""), _MAX_PADDING_MB)
        if is_cut or any(block.strip(b"\0") for block in rest):
            raise tarfile.ReadError(f"no valid header at byte {self._tar.offset:,}")


class Zip:
    def __init__(self, stream: IO[bytes]) -> None:
        self._zip = zipfile.ZipFile(stream)

    def members(self) -> Iterator[Member]:
        for key, entry in enumerate(self._zip.infolist()):
            if not (name := _true_name(entry)).endswith("/"):
                yield Member(name, key, entry.file_size, 0, entry.CRC, entry.compress_size)

    def open(self, key: int, size: int) -> IO[bytes]:
        return open_member(self._zip, self._zip.infolist()[key])


class _TarEntry(tarfile.TarInfo):
    @classmethod
    def frombuf(cls, buf: Any, encoding: str, errors: str) -> Self:
        """`tarfile` would read a long name, or an extended header, of any length into memory."""
        entry = super().frombuf(buf, encoding, errors)
        if entry.type in _TAR_HEADERS and entry.size > _MAX_TAR_HEADER_BYTES:
            raise tarfile.ReadError(f"a header claims {entry.size:,} bytes")
        return entry


def _true_name(entry: zipfile.ZipInfo) -> str:
    name = entry.filename
    if not entry.flag_bits & _ZIP_NAME_IS_UTF8:
        stored = entry.orig_filename.encode("cp437")
        try:  # macOS writes UTF-8 names without saying so.
            name = (_unicode_path(entry.extra, stored) or stored).decode()
        except UnicodeError:
            # The code page is not told. In East Asia's, a backslash may be half of a letter.
            return re.sub(r"(?<=[ -~])\\", "/", name) if entry.create_system == 0 else name
    return name.replace("\\", "/") if entry.create_system == 0 else name


def _unicode_path(extra: bytes, stored: bytes) -> bytes | None:
    """Info-ZIP's field. Its checksum tells whether the member has been renamed since."""
    start, wanted = 0, b"\1" + zlib.crc32(stored).to_bytes(4, "little")
    while start + 4 <= len(extra):
        end = start + 4 + int.from_bytes(extra[start + 2 : start + 4], "little")
        if extra.startswith(b"up", start) and extra.startswith(wanted, start + 4):
            return extra[start + 9 : end]
        start = end
    return None


def is_archive(name: str) -> bool:
    return name.lower().endswith(ARCHIVE_SUFFIXES)


def open_archive(stream: IO[bytes]) -> Tar | Zip:
    """Known by content. It holds nothing that needs closing, other than `stream`."""
    head = stream.read(4)
    stream.seek(0)
    if head in (b"PK\3\4", b"PK\5\6"):
        return Zip(stream)
    return Tar(stream, _COMPRESSIONS.get(head[:3], ""))
