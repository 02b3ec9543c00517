"""Gathers what the index segments of every version hold, when no manifest can be relied on."""

import hashlib
import re
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from patchspark.corpus.columns import first_rows, no_rows, take_rows
from patchspark.corpus.index import INDEX_FOLDER
from patchspark.corpus.log import LogListing, read_commit
from patchspark.corpus.schema import CATALOG, NAMES
from patchspark.errors import DamagedCorpusError
from patchspark.storage.location import Location

_SEGMENT = re.compile(r"(catalog|names)-[0-9a-f]+(?:-([0-9a-f]{64}))?\.parquet")


@dataclass(frozen=True)
class IndexRows:
    """Rows that are known, but in no segment of the manifest. The next commit stores them."""

    catalog: pa.Table = field(default_factory=lambda: no_rows(CATALOG))
    names: pa.Table = field(default_factory=lambda: no_rows(NAMES))


def salvage(corpus: Location) -> IndexRows:
    """Any sound segment will do, even an uncommitted one: its rows are true of the files named."""
    folder = corpus / INDEX_FOLDER
    matches = [match for match in map(_SEGMENT.fullmatch, folder.names()) if match]
    digests = _format_1_digests(corpus) if any(not match[2] for match in matches) else {}
    found = {"catalog": [no_rows(CATALOG)], "names": [no_rows(NAMES)]}
    for match in sorted(matches, key=lambda match: match[0]):
        with suppress(FileNotFoundError):
            content = (folder / match[0]).read_bytes()
            digest = hashlib.sha256(content).hexdigest()
            if digest == (match[2] or digests.get(match[0], digest)):
                with suppress(OSError, pa.ArrowException):
                    found[match[1]].append(pq.ParquetFile(pa.BufferReader(content)).read())
    catalog, names = (pa.concat_tables(each, promote_options="default") for each in found.values())
    return IndexRows(
        distinct(catalog, "image_id", "file", "row_group", "row", "removed"),
        distinct(names, "name", "stamp", "status", "image_id", "path"),
    )


def distinct(rows: pa.Table, *columns: str) -> pa.Table:
    """The first of the rows that agree in all the columns."""
    keys = (rows[name].cast(pa.large_string()).fill_null("") for name in columns)
    return take_rows(rows, np.unique(first_rows(*keys)))


def _format_1_digests(corpus: Location) -> dict[str, str]:
    digests = {}
    for version in LogListing.of(corpus).commits:
        with suppress(DamagedCorpusError, KeyError, TypeError):
            ours = read_commit(corpus, version).ours
            digests.update(
                {each["name"]: each["sha256"] for each in ours["catalog"] + ours["names"]}
            )
    return digests
