"""The lines of a Delta commit (reader version 1, writer version 2).

They are written here, not by the deltalake package, which replays the log for every commit and
on HDFS percent-encodes the table's folder, so that `my photos` gets its log in `my%20photos`.
"""

import json
import time
import uuid
from urllib.parse import quote

from patchspark import __version__
from patchspark.corpus.files import DataFile
from patchspark.corpus.log import Manifest
from patchspark.corpus.schema import DATA

_TYPES = {"string": "string", "binary": "binary", "int32": "integer", "int64": "long"}
_OPERATIONS = {"create": "CREATE TABLE", "compact": "OPTIMIZE", "remove": "DELETE"}


def commit_info(manifest: Manifest) -> dict:
    described = {
        "timestamp": _now(),
        "operation": _OPERATIONS.get(manifest.operation, "WRITE"),
        "engineInfo": f"patchspark/{__version__}",
    }
    return {"commitInfo": described | manifest.as_metadata()}


def table_definition() -> list[dict]:
    fields = [
        {"name": field.name, "type": _TYPES[str(field.type)], "nullable": True, "metadata": {}}
        for field in DATA
    ]
    table = {
        "id": str(uuid.uuid4()),
        "format": {"provider": "parquet", "options": {}},
        "schemaString": json.dumps({"type": "struct", "fields": fields}),
        "partitionColumns": [],
        "createdTime": _now(),
        # Old commits hold the manifests of the versions that a search can be pinned to.
        "configuration": {"delta.enableExpiredLogCleanup": "false"},
    }
    return [{"protocol": {"minReaderVersion": 1, "minWriterVersion": 2}}, {"metaData": table}]


def add(file: DataFile, changes_data: bool) -> dict:
    added = {
        "path": quote(file.name),
        "partitionValues": {},
        "size": file.size,
        "modificationTime": _now(),
        "dataChange": changes_data,
        "stats": json.dumps({"numRecords": file.rows}),
    }
    return {"add": added}


def remove(name: str, changes_data: bool) -> dict:
    return {
        "remove": {"path": quote(name), "deletionTimestamp": _now(), "dataChange": changes_data}
    }


def _now() -> int:
    return time.time_ns() // 10**6
