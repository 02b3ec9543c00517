"""What other Delta writers may have asked of the table, and whether patchspark can honour it."""

import enum
import json
from collections.abc import Iterator

from patchspark.corpus.log import LOG_FOLDER, damaged
from patchspark.corpus.log_state import LogState
from patchspark.corpus.schema import DELTA_TYPES
from patchspark.errors import InputError
from patchspark.storage.location import Location

_READER_VERSION, _WRITER_VERSION = 3, 7
# Each of these asks nothing of us until a property, column or file uses it, which is checked.
_READER_FEATURES = {
    *("columnMapping", "deletionVectors", "timestampNtz", "vacuumProtocolCheck", "variantType"),
}
_WRITER_FEATURES = _READER_FEATURES | {
    *("appendOnly", "changeDataFeed", "checkConstraints"),
    *("generatedColumns", "identityColumns", "invariants"),
}
_COLUMN_RULES = ("delta.invariants", "delta.generationExpression", "delta.identity.start")


class Effect(enum.Flag):
    """What a commit does to the rows that a Delta reader sees."""

    NONE = 0
    ADDS = enum.auto()
    DELETES = enum.auto()


def check_readable(corpus: Location, state: LogState) -> None:
    try:
        types = {column["name"]: column["type"] for column in columns_of(state)}
        obstacle = next(_obstacles_to_reading(state), None)
    except (KeyError, TypeError, ValueError) as error:
        raise damaged(corpus / LOG_FOLDER) from error
    if any(types.get(name) != kind for name, kind in DELTA_TYPES.items()):
        raise InputError(f"{corpus} is a Delta table, but not a corpus: name another folder")
    if obstacle:
        raise InputError(f"{corpus} uses {obstacle}, which patchspark cannot read")


def check_writable(corpus: Location, state: LogState, effect: Effect) -> None:
    if obstacle := next(_obstacles_to_writing(state, effect), None):
        raise InputError(
            f"{corpus} has {obstacle}, so patchspark may not make this change: lift that first,"
            " with the Delta tool that set it"
        )


def is_writable(state: LogState, effect: Effect) -> bool:
    return not any(_obstacles_to_writing(state, effect))


def columns_of(state: LogState) -> list[dict]:
    return json.loads(state.metadata["schemaString"])["fields"]


def _obstacles_to_reading(state: LogState) -> Iterator[str]:
    if (version := state.protocol["minReaderVersion"]) > _READER_VERSION:
        yield f"Delta reader version {version}"
    yield from sorted(set(state.protocol.get("readerFeatures") or ()) - _READER_FEATURES)
    if state.properties.get("delta.columnMapping.mode", "none") != "none":
        yield "columnMapping"
    if state.metadata["partitionColumns"]:
        yield "partition columns"
    for name, addition in state.files.items():
        if addition.get("deletionVector"):
            yield "deletionVectors"
        if name.startswith(("/", "file:")) or "://" in name or ".." in name.split("/"):
            yield f"a data file outside its folder ({name})"


def _obstacles_to_writing(state: LogState, effect: Effect) -> Iterator[str]:
    if (version := state.protocol["minWriterVersion"]) > _WRITER_VERSION:
        yield f"Delta writer version {version}"
    for feature in sorted(set(state.protocol.get("writerFeatures") or ()) - _WRITER_FEATURES):
        yield f"the Delta feature {feature}"
    if Effect.DELETES in effect:
        for name in ("delta.appendOnly", "delta.enableChangeDataFeed"):
            if str(state.properties.get(name)).lower() == "true":
                yield f"the property {name}"
    if Effect.ADDS in effect:
        for name, condition in state.properties.items():
            if name.startswith("delta.constraints."):
                yield f"the constraint {name.removeprefix('delta.constraints.')} ({condition})"
        for column in columns_of(state):
            for rule in set(_COLUMN_RULES).intersection(column.get("metadata") or ()):
                yield f"{rule} on the column {column['name']}"
            if not column["nullable"] and column["name"] not in DELTA_TYPES:
                yield f"NOT NULL on the column {column['name']}"
