"""Tar and zip files behind one interface: list the members once, then open any by its key."""

import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import IO, Any, cast

ARCHIVE_SUFFIXES = (".zip", ".tar", ".tgz", ".tbz2", ".txz", ".tar.gz", ".tar.bz2", ".tar.xz")

# zipfile raises RuntimeError for a member that is encrypted, or packed by an unknown method.
READ_ERRORS = (
    *(OSError, EOFError, LookupError, RuntimeError, ValueError),
    *(tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError),
)

_COMPRESSIONS = {b"\x1f\x8b\x08": "gz", b"BZh": "bz2", b"\xfd7z": "xz"}
_ZIP_NAME_IS_UTF8 = 0x800


@dataclass(frozen=True)
class Member:
    name: str
    key: int
    size: int
    lead: int = 0
    """How many bytes must be decompressed to reach it."""
    checksum: int | None = None


class Tar:
    def __init__(self, stream: IO[bytes], compression: str) -> None:
        self._tar: Any = tarfile.open(fileobj=stream, mode=cast(Any, f"r:{compression}"))  # noqa: SIM115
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
        if is_cut or any(block.strip(b"\0") for block in iter(lambda: stream.read(2**20), b"")):
            raise tarfile.ReadError(f"no valid header at byte {self._tar.offset:,}")


class Zip:
    def __init__(self, stream: IO[bytes]) -> None:
        self._zip = zipfile.ZipFile(stream)

    def members(self) -> Iterator[Member]:
        for key, entry in enumerate(self._zip.infolist()):
            name = entry.filename
            if not entry.flag_bits & _ZIP_NAME_IS_UTF8:
                with suppress(UnicodeError):  # macOS writes UTF-8 names without saying so.
                    name = name.encode("cp437").decode()
            name = name.replace("\\", "/") if entry.create_system == 0 else name
            if not name.endswith("/"):
                yield Member(name, key, entry.file_size, checksum=entry.CRC)

    def open(self, key: int, size: int) -> IO[bytes]:
        entry = self._zip.infolist()[key]
        if entry.flag_bits & 1:
            raise RuntimeError("it is encrypted; unpack the archive first")
        return self._zip.open(entry)


def is_archive(name: str) -> bool:
    return name.lower().endswith(ARCHIVE_SUFFIXES)


def open_archive(stream: IO[bytes]) -> Tar | Zip:
    """Known by content. It holds nothing that needs closing, other than `stream`."""
    head = stream.read(4)
    stream.seek(0)
    if head in (b"PK\3\4", b"PK\5\6"):
        return Zip(stream)
    return Tar(stream, _COMPRESSIONS.get(head[:3], ""))
