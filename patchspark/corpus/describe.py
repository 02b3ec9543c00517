"""Reads the catalog's rows from data files that the index does not know."""

import hashlib
import posixpath
import re
from collections.abc import Iterable
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from patchspark.corpus.columns import joined, no_rows
from patchspark.corpus.reader import open_data_file
from patchspark.corpus.schema import CATALOG, DATA
from patchspark.imaging.decode import validate
from patchspark.imaging.header import UnreadableImageError
from patchspark.storage.location import Location

_ID = re.compile(r"[0-9a-f]{64}")
_DESCRIBED = [name for name in DATA.names if name != "content"]
_MEASURED = ("format", "width", "height", "bytes")


def describe_files(corpus: Location, names: Iterable[str]) -> pa.Table:
    """The `path` of each row is a guess, which `with_paths` can improve."""
    return pa.concat_tables([no_rows(CATALOG), *(_describe(corpus, name) for name in names)])


def with_paths(rows: pa.Table, catalog: pa.Table, names: pa.Table) -> pa.Table:
    """Data files do not hold an image's `path`, but the index may, from where it was before."""
    paths = rows["path"]
    for known, column in ((names, "name"), (catalog, "source")):
        keys = joined(known["image_id"], known[column])
        places = pc.index_in(joined(rows["image_id"], rows["source"]), keys, skip_nulls=True)
        paths = pc.coalesce(known["path"].take(places), paths)
    return rows.set_column(CATALOG.get_field_index("path"), "path", paths)


def _describe(corpus: Location, name: str) -> pa.Table:
    rows = []
    with open_data_file(corpus / name) as parquet:
        for group in range(parquet.num_row_groups):
            found = parquet.read_row_group(group, _DESCRIBED, use_threads=False).to_pylist()
            if not all(map(_is_complete, found)):
                contents = parquet.read_row_group(group, ["content"])["content"].to_pylist()
                found = list(map(_completed, found, contents))
            for number, row in enumerate(found):
                place = {"file": name, "row_group": group, "row": number, "removed": False}
                rows.append(row | place | {"path": posixpath.basename(row["source"] or "")})
        return pa.Table.from_pylist(rows, CATALOG)


def _is_complete(row: dict) -> bool:
    is_measured = all(row.get(name) for name in _MEASURED)
    return bool(is_measured and row["source"] and _ID.fullmatch(row["image_id"] or ""))


def _completed(row: dict, content: bytes | None) -> dict:
    """Another writer may append little more than the bytes, or a row that is no image at all."""
    if _is_complete(row):
        return row
    content = content or b""
    with suppress(UnreadableImageError):
        image_id = hashlib.sha256(content).hexdigest()
        named = {"image_id": image_id, "source": row["source"] or image_id}
        return row | vars(validate(content)) | named | {"bytes": len(content)}
    return row | {"image_id": None, "bytes": len(content)}
