"""Brings the catalog up to date after another Delta writer has changed the table."""

import posixpath
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from deltalake import DeltaTable
from deltalake.exceptions import DeltaError

from patchspark.corpus.reader import naming_damage
from patchspark.corpus.schema import CATALOG, DATA
from patchspark.errors import DamagedCorpusError, InputError
from patchspark.storage.location import Location


def catalog_updates(corpus: Location, version: int, stored: pa.Table) -> pa.Table:
    """The rows that make the catalog of the images `stored` agree with the table's files."""
    try:
        table = DeltaTable(corpus.uri, version=version)
    except DeltaError as error:
        raise DamagedCorpusError(f"cannot read the Delta log of {corpus}: {error}") from error
    if [field.name for field in table.schema().fields] != DATA.names:
        raise InputError(f"{corpus} is a Delta table, but not a corpus: name another folder")
    if features := {"deletionVectors"}.intersection(table.protocol().reader_features or ()):
        raise InputError(f"{corpus} uses {features.pop()}, which patchspark cannot read")
    live = {unquote(path) for path in pa.table(table.get_add_actions())["path"].to_pylist()}
    indexed = set(stored["file"].unique().to_pylist())
    gone = stored.filter(pc.is_in(stored["file"], pa.array(indexed - live, pa.string())))
    paths = dict(zip(gone["image_id"].to_pylist(), gone["path"].to_pylist(), strict=True))
    rows = [{"image_id": image_id, "removed": False} for image_id in paths]
    for name in sorted(live - indexed):
        rows += _describe(corpus, name, paths)
    return pa.Table.from_pylist(rows, CATALOG)


def _describe(corpus: Location, name: str, paths: dict[str, str]) -> list[dict]:
    rows = []
    with naming_damage(corpus / name), (corpus / name).open() as stream:
        parquet = pq.ParquetFile(stream)
        for group in range(parquet.num_row_groups):
            table = parquet.read_row_group(group, [c for c in DATA.names if c != "content"])
            for number, row in enumerate(table.to_pylist()):
                path = paths.get(row["image_id"]) or posixpath.basename(row["source"])
                place = {"file": name, "row_group": group, "row": number}
                rows.append(row | place | {"path": path, "removed": False})
    return rows
