"""The things to be tried, held as Arrow columns so that millions of them fit the driver."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import islice
from typing import Any, NamedTuple

import pyarrow as pa

from patchspark.corpus.columns import no_rows
from patchspark.imaging.recognise import IMAGE_EXTENSIONS, extension_of

LICENCE_FIELDS = ("licence", "license", "licence_url", "license_url", "licensename", "licenseurl")


class Item(NamedTuple):
    """One file, archive member or URL."""

    name: str
    path: str = ""
    """Its path below what the user named."""
    stamp: str = ""
    """Changes if the bytes may have."""
    metadata: str = "{}"
    file: bytes | None = None
    """The file that holds it, as `os.fsencode` gives its location. None for a URL."""
    route: Sequence[int] = ()
    """For each archive on the way to it, the key and size of the next member."""
    size: int = 0
    lead: int = 0
    """How many bytes must be decompressed to reach it."""
    problem: str | None = None
    """Why it fails, if listing has shown that already."""
    url: str = ""
    """What to fetch. It may hold a password, so it is never stored."""


ITEMS = pa.schema(
    [
        *((name, pa.large_string()) for name in ("name", "path", "stamp", "metadata")),
        ("file", pa.large_binary()),
        ("route", pa.list_(pa.int64())),
        ("size", pa.int64()),
        ("lead", pa.int64()),
        ("problem", pa.string()),
        ("url", pa.large_string()),
    ]
)

IGNORED = None
"""What a source yields for a file that is plainly no image."""


@dataclass(frozen=True)
class Listing:
    items: pa.Table
    left_out: Counter[str] = field(default_factory=Counter)
    """How many were `ignored` or `filtered` without being read."""

    @classmethod
    def of(cls, found: Iterable[Item | None], licences: Sequence[str]) -> "Listing":
        left_out: Counter[str] = Counter()

        def wanted() -> Iterator[Item]:
            for item in found:
                if item is IGNORED:
                    left_out["ignored"] += 1
                elif licences and not item.problem and not _has_licence(item, licences):
                    is_photo = not item.file or extension_of(item.name) in IMAGE_EXTENSIONS
                    left_out["filtered" if is_photo else "ignored"] += 1
                else:
                    yield item

        items, tables = wanted(), [no_rows(ITEMS)]
        while block := list(islice(items, 4096)):
            tables.append(pa.table(list(zip(*block, strict=True)), schema=ITEMS))
        return cls(pa.concat_tables(tables), left_out)

    @classmethod
    def join(cls, parts: Sequence["Listing"]) -> "Listing":
        items = pa.concat_tables([no_rows(ITEMS), *(part.items for part in parts)])
        return cls(items, sum((part.left_out for part in parts), Counter()))


def items_of(table: pa.Table) -> list[Item]:
    return list(map(Item, *(table[name].to_pylist() for name in Item._fields)))


def metadata_json(fields: Mapping[str, Any]) -> str:
    """A JSON object of the fields that have a value. NaN and binary data have no place in it."""
    kept = {
        name: value
        for name, value in fields.items()
        if value not in (None, "") and value == value and not isinstance(value, bytes)
    }
    text = json.dumps(kept, ensure_ascii=False, default=str) if kept else "{}"
    return text.encode(errors="replace").decode()


def _has_licence(item: Item, globs: Sequence[str]) -> bool:
    return any(
        fnmatchcase(str(value).strip().casefold(), glob.casefold())
        for name, value in json.loads(item.metadata).items()
        if name.casefold() in LICENCE_FIELDS
        for glob in globs
    )
