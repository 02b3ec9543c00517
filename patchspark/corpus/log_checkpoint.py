"""Delta checkpoints, which spare every reader the commits before them."""

import json
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from patchspark.corpus.log import LOG_FOLDER, Action, damaged
from patchspark.storage.location import Location

_TEXT, _LONG, _FLAG = pa.string(), pa.int64(), pa.bool_()
_MAP, _TEXTS = pa.map_(_TEXT, _TEXT), pa.list_(_TEXT)
_FILE = {"path": _TEXT, "partitionValues": _MAP, "size": _LONG, "dataChange": _FLAG, "tags": _MAP}
_ACTIONS = {
    "txn": {"appId": _TEXT, "version": _LONG, "lastUpdated": _LONG},
    "add": _FILE | {"modificationTime": _LONG, "stats": _TEXT},
    "remove": _FILE | {"deletionTimestamp": _LONG, "extendedFileMetadata": _FLAG},
    "metaData": {
        **dict.fromkeys(("id", "name", "description", "schemaString"), _TEXT),
        "format": pa.struct({"provider": _TEXT, "options": _MAP}),
        "partitionColumns": _TEXTS,
        "configuration": _MAP,
        "createdTime": _LONG,
    },
    "protocol": {
        **dict.fromkeys(("minReaderVersion", "minWriterVersion"), pa.int32()),
        **dict.fromkeys(("readerFeatures", "writerFeatures"), _TEXTS),
    },
}
_SCHEMA = pa.schema({kind: pa.struct(fields) for kind, fields in _ACTIONS.items()})


def read_checkpoint(parts: Sequence[Location]) -> list[Action]:
    actions = []
    for file in parts:
        try:
            content = pa.BufferReader(file.read_bytes())
            table = pq.ParquetFile(content, page_checksum_verification=True).read(use_threads=False)
            for kind in set(_ACTIONS).intersection(table.column_names):
                found = table[kind].drop_null().to_pylist(maps_as_pydicts="strict")
                actions += [{kind: action} for action in found]
        except PermissionError:
            raise
        except (OSError, ValueError, pa.ArrowException) as error:
            raise damaged(file) from error
    return actions


def write_checkpoint(corpus: Location, version: int, actions: list[Action]) -> None:
    buffer = pa.BufferOutputStream()
    pq.write_table(pa.Table.from_pylist(actions, _SCHEMA), buffer, write_page_checksum=True)
    log = corpus / LOG_FOLDER
    (log / f"{version:020}.checkpoint.parquet").write_if_absent(buffer.getvalue().to_pybytes())
    pointer = {"version": version, "size": len(actions)}
    (log / "_last_checkpoint").write_bytes(json.dumps(pointer).encode())
