"""The lines of a Delta commit (reader version 1, writer version 2)."""

import json
import time
import uuid
from urllib.parse import quote

from patchspark import __version__
from patchspark.corpus.files import DataFile
from patchspark.corpus.log import OUR_KEY, Action
from patchspark.corpus.schema import DELTA_TYPES, FORMAT

LOST_TAG = "patchspark.lost"
"""Marks a file that left the table only because it could not be read, and so is still wanted."""

_OPERATIONS = {"create": "CREATE TABLE", "compact": "OPTIMIZE", "remove": "DELETE"}


def commit_info(operation: str, counts: dict[str, int]) -> Action:
    ours = {"format": FORMAT, "operation": operation, "counts": counts, "token": uuid.uuid4().hex}
    described = {
        "timestamp": _now(),
        "operation": _OPERATIONS.get(operation, "WRITE"),
        "engineInfo": f"patchspark/{__version__}",
    }
    return {"commitInfo": described | {OUR_KEY: ours}}


def table_definition() -> list[Action]:
    fields = [
        {"name": name, "type": kind, "nullable": True, "metadata": {}}
        for name, kind in DELTA_TYPES.items()
    ]
    table = {
        "id": str(uuid.uuid4()),
        "format": {"provider": "parquet", "options": {}},
        "schemaString": json.dumps({"type": "struct", "fields": fields}),
        "partitionColumns": [],
        "createdTime": _now(),
        # A search can be pinned to a version only while its commit is there.
        "configuration": {"delta.enableExpiredLogCleanup": "false"},
    }
    return [{"protocol": {"minReaderVersion": 1, "minWriterVersion": 2}}, {"metaData": table}]


def transaction(number: int) -> Action:
    """With no `lastUpdated`, so that it never expires."""
    return {"txn": {"appId": OUR_KEY, "version": number}}


def add(file: DataFile, changes_data: bool) -> Action:
    added = {
        "path": quote(file.name),
        "partitionValues": {},
        "size": file.size,
        "modificationTime": _now(),
        "dataChange": changes_data,
        "stats": json.dumps({"numRecords": file.rows}),
    }
    return {"add": added}


def remove(addition: dict, changes_data: bool, is_lost: bool) -> Action:
    removal = {"path": addition["path"], "deletionTimestamp": _now(), "dataChange": changes_data}
    return {"remove": removal | ({"tags": {LOST_TAG: "true"}} if is_lost else {})}


def _now() -> int:
    return time.time_ns() // 10**6
