"""Reads the zip members that `zipfile` cannot, or unpacks whole however little is asked for."""

import bz2
import copy
import io
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO, Any

_DEFLATE64 = 9
_BLOCK_BYTES = 2**16
_DEFLATE64_FEED_BYTES = 1024
"""Unpacks to 30 MB at most."""


def open_member(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> IO[bytes]:
    if entry.flag_bits & 1:
        raise RuntimeError("it is encrypted; unpack the archive first")
    if entry.compress_type in (zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA, _DEFLATE64):
        return io.BufferedReader(_Member(archive, entry))
    return archive.open(entry)


class _Member(io.RawIOBase):
    """Seeks as `zipfile`'s members do: by reading on, from the start if need be."""

    def __init__(self, archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> None:
        self._archive, self._entry = archive, entry
        self._rewind()

    def _rewind(self) -> None:
        self._blocks = _checked_blocks(self._archive, self._entry)
        self._block, self._position = memoryview(b""), 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._block = self._block or memoryview(next(self._blocks, b""))
        size = min(len(buffer), len(self._block))
        buffer[:size], self._block = self._block[:size], self._block[size:]
        self._position += size
        return size

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        target = offset + (0, self._position, self._entry.file_size)[whence]
        if target < self._position:
            self._rewind()
        while self._position < target and self.read(min(target - self._position, _BLOCK_BYTES)):
            pass
        return self._position


def _checked_blocks(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> Iterator[bytes]:
    as_stored = copy.copy(entry)
    as_stored.compress_type, as_stored.file_size = zipfile.ZIP_STORED, entry.compress_size
    del as_stored.CRC
    left, checksum = entry.file_size, 0
    for block in filter(None, _blocks(archive.open(as_stored), entry.compress_type)):
        checksum = zlib.crc32(block[:left], checksum)
        yield block[:left]
        if (left := left - len(block)) <= 0:
            break
    if checksum != entry.CRC:
        raise zipfile.BadZipFile("its checksum is wrong")


def _blocks(packed: IO[bytes], method: int) -> Iterator[bytes]:
    if method == _DEFLATE64:
        from inflate64 import Inflater

        feeds = iter(lambda: packed.read(_DEFLATE64_FEED_BYTES), b"")
        yield from map(Inflater().inflate, feeds)
        return
    unpacker: bz2.BZ2Decompressor | lzma.LZMADecompressor = bz2.BZ2Decompressor()
    if method == zipfile.ZIP_LZMA:
        # Its settings, with an unknown length after them, make the header of an .lzma file.
        unpacker = lzma.LZMADecompressor(lzma.FORMAT_ALONE)
        unpacker.decompress(packed.read(9)[4:] + b"\xff" * 8)
    while not unpacker.eof:
        is_hungry = unpacker.needs_input
        feed = packed.read(_BLOCK_BYTES) if is_hungry else b""
        if is_hungry and not feed:
            return
        yield unpacker.decompress(feed, _BLOCK_BYTES)
