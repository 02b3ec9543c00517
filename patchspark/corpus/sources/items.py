"""The things to be tried, held as Arrow columns so that millions of them fit the driver."""

import json
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import islice
from typing import Any, NamedTuple

import pyarrow as pa

from patchspark.corpus.columns import no_rows
from patchspark.corpus.sources.metadata import metadata_json
from patchspark.corpus.sources.takeout import sidecar_names
from patchspark.imaging.recognise import IMAGE_EXTENSIONS, extension_of
from patchspark.storage.text import printable

LICENCE_FIELDS = ("licence", "license", "licence_url", "license_url", "licensename", "licenseurl")


class Item(NamedTuple):
    """One file, archive member, row of a table or URL."""

    name: str
    path: str = ""
    """Its path below what the user named."""
    stamp: str = ""
    """Changes if the bytes may have."""
    metadata: str = "{}"
    file: bytes | None = None
    """The file that holds it, as `os.fsencode` gives its location. None for a URL."""
    route: Sequence[int] = ()
    """For each archive on the way to it, the key and size of the next member. For a row,
    its row group and its place there."""
    size: int = 0
    lead: int = 0
    """How many bytes must be decompressed to reach it."""
    problem: str | None = None
    """Why it fails, if listing has shown that already."""
    url: str = ""
    """What to fetch. It may hold a password, so it is never stored."""
    column: str = ""
    """For a row of a table, the column that holds its image."""


ITEMS = pa.schema(
    [
        *((name, pa.large_string()) for name in ("name", "path", "stamp", "metadata")),
        ("file", pa.large_binary()),
        ("route", pa.list_(pa.int64())),
        ("size", pa.int64()),
        ("lead", pa.int64()),
        ("problem", pa.string()),
        ("url", pa.large_string()),
        ("column", pa.string()),
    ]
)

Notes = Mapping[str, Mapping[str, Any]]
"""Google Takeout's sidecars, by their paths within their archives, in lower case."""

IGNORED = None
"""What a source yields for a file that is plainly no image."""


@dataclass(frozen=True)
class Listing:
    items: pa.Table
    left_out: Counter[str] = field(default_factory=Counter)
    """How many were `ignored` or `filtered` without being read."""
    takeout: Notes = field(default_factory=dict)

    @classmethod
    def of(
        cls, found: Iterable[Item | None], licences: Sequence[str], takeout: Notes | None = None
    ) -> "Listing":
        left_out: Counter[str] = Counter()

        def wanted() -> Iterator[Item]:
            for item in found:
                if item is IGNORED:
                    left_out["ignored"] += 1
                elif licences and not item.problem and not _has_licence(item, licences):
                    left_out["filtered" if is_photo(item) else "ignored"] += 1
                else:
                    yield item

        items, tables = wanted(), [no_rows(ITEMS)]
        while block := list(islice(items, 4096)):
            tables.append(pa.table(list(zip(*block, strict=True)), schema=ITEMS))
        return cls(pa.concat_tables(tables), left_out, takeout or {})

    @classmethod
    def join(cls, parts: Sequence["Listing"]) -> "Listing":
        items = pa.concat_tables([no_rows(ITEMS), *(part.items for part in parts)])
        if takeout := {name: fields for part in parts for name, fields in part.takeout.items()}:
            items = _with_takeout(items, takeout)
        return cls(items, sum((part.left_out for part in parts), Counter()))


def items_of(table: pa.Table | pa.RecordBatch) -> list[Item]:
    return list(map(Item, *(table[name].to_pylist() for name in Item._fields)))


def is_photo(item: Item) -> bool:
    """Whether it is meant for an image, as far as can be told without reading it."""
    return bool(item.url or item.column) or extension_of(item.name) in IMAGE_EXTENSIONS


def _with_takeout(items: pa.Table, takeout: Notes) -> pa.Table:
    """A large Takeout comes as several archives, and parts photos from their sidecars."""

    def metadata(item: Item) -> str:
        if item.metadata != "{}" or len(item.route) != 2 or item.column:
            return item.metadata
        inside = item.name.removeprefix(f"{printable(os.fsdecode(item.file or b''))}/")
        return metadata_json(next(filter(None, map(takeout.get, sidecar_names(inside))), {}))

    column = pa.array(map(metadata, items_of(items)), pa.large_string())
    return items.set_column(ITEMS.get_field_index("metadata"), "metadata", column)


def _has_licence(item: Item, globs: Sequence[str]) -> bool:
    return any(
        fnmatchcase(str(value).strip().casefold(), glob.casefold())
        for name, value in json.loads(item.metadata).items()
        if name.casefold() in LICENCE_FIELDS
        for glob in globs
    )
