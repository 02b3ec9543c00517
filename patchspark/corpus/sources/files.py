"""Gets the bytes of files, archive members and rows of tables, inside a task."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import groupby
from typing import IO

import pyarrow as pa

from patchspark.corpus.sources.containers import READ_ERRORS, Tar, Zip, open_archive
from patchspark.corpus.sources.items import Item
from patchspark.corpus.sources.tables import ImageTable
from patchspark.imaging.header import RAW_REASON
from patchspark.imaging.recognise import HEAD_BYTES, RAW_EXTENSIONS, extension_of, is_image
from patchspark.storage.location import Location

MAX_FILE_BYTES = 1500 * 10**6
"""Holds 200 megapixels of uncompressed 16-bit colour, and fits a Parquet page."""
OPENING_COST = 30_000
"""What opening a file costs, as bytes read."""
TOO_LARGE = f"the file is past the limit of {MAX_FILE_BYTES // 10**6:,} MB"


class FetchError(Exception):
    """An item's bytes could not be had. The message is the reason."""


Fetched = tuple[int, bytes | FetchError | None]
"""An item's number, and its bytes; None if it is no image."""


def reason_of(error: Exception | str) -> str:
    """Why an item failed, as text that can be stored."""
    return (str(error) or repr(error)).encode(errors="backslashreplace").decode()


def location_of(item: Item) -> Location:
    return Location.of(os.fsdecode(item.file or b""))


def read_files(items: Iterable[tuple[int, Item]]) -> Iterator[Fetched]:
    """Neighbours from one archive share its stream, so a compressed one is read forwards once."""
    for _, neighbours in groupby(items, lambda numbered: numbered[1].file):
        with ExitStack() as streams:
            opener = _Opener(streams)
            for number, item in neighbours:
                yield number, _read(item, opener)


class _Opener:
    """Opens items of one file, keeping the archives on the way to the last one open."""

    def __init__(self, streams: ExitStack) -> None:
        self._streams = streams
        self._archives: dict[tuple[int, ...], Tar | Zip] = {}
        self._table: ImageTable | None = None

    def row(self, item: Item) -> bytes | None:
        if not self._table:
            file = location_of(item)
            # Arrow's own file spares a copy of every page.
            stream = pa.OSFile(item.file) if file.is_local else file.open()
            self._table = ImageTable(self._streams.enter_context(stream))
        return self._table.read(item.column, *item.route)

    def open(self, item: Item, route: Sequence[int]) -> IO[bytes]:
        if not route:
            return self._streams.enter_context(location_of(item).open())
        way = tuple(route[:-2])
        if way not in self._archives:
            archive = open_archive(self.open(item, way))
            outer = {known: a for known, a in self._archives.items() if len(known) < len(way)}
            self._archives = outer | {way: archive}
        return self._archives[way].open(*route[-2:])


def _read(item: Item, opener: _Opener) -> bytes | FetchError | None:
    if item.problem:
        return FetchError(item.problem)
    if extension_of(item.name) in RAW_EXTENSIONS:
        return FetchError(RAW_REASON)
    try:
        if item.column:
            return opener.row(item) or FetchError("the row holds no image bytes")
        stream = opener.open(item, item.route)
        head = stream.read(HEAD_BYTES)
        if not is_image(item.path, lambda size: head):
            return None
        if item.size > MAX_FILE_BYTES:
            return FetchError(TOO_LARGE)
        return head + stream.read()
    except READ_ERRORS as error:
        return FetchError(f"cannot read it: {getattr(error, 'strerror', None) or error}")
