"""The columns of a corpus. docs/corpus.md describes them for other tools."""

import enum

import pyarrow as pa

FORMAT = 2
FAILURES_FOLDER = "_failures"

DATA = pa.schema(
    [
        ("image_id", pa.string()),
        ("source", pa.string()),
        ("content", pa.binary()),
        ("format", pa.string()),
        ("width", pa.int32()),
        ("height", pa.int32()),
        ("bytes", pa.int64()),
        ("metadata", pa.string()),
    ]
)
"""The Delta table itself. Other writers may add columns."""

_DELTA_NAMES = {"int32": "integer", "int64": "long"}
DELTA_TYPES = {field.name: _DELTA_NAMES.get(str(field.type), str(field.type)) for field in DATA}

CATALOG = pa.schema(
    [
        ("image_id", pa.string()),
        ("source", pa.large_string()),
        ("path", pa.large_string()),
        ("format", pa.string()),
        ("width", pa.int32()),
        ("height", pa.int32()),
        ("bytes", pa.int64()),
        ("metadata", pa.large_string()),
        ("file", pa.string()),
        ("row_group", pa.int32()),
        ("row", pa.int32()),
        ("removed", pa.bool_()),
    ]
)
"""The rows of each data file, which count for as long as the log lists that file.

A row without an `image_id` is another writer's, and no image. One without a `file` notes that the
image left, and whether it was `removed`.
"""

NAMES = pa.schema(
    [
        ("name", pa.large_string()),
        ("stamp", pa.large_string()),
        ("status", pa.string()),
        ("image_id", pa.string()),
        ("reason", pa.string()),
        ("metadata", pa.large_string()),
        ("path", pa.large_string()),
    ]
)
"""What became of each file or URL that was tried, in the state that its `stamp` tells."""

AMENDED = "amended"
"""The `reason` of a record whose `metadata` replaces what its image had under that name."""

REMOVALS = pa.schema(
    [
        ("image_id", pa.string()),
        ("picture", pa.string()),
        ("pixels", pa.int64()),
        ("name", pa.string()),
    ]
)
"""The removed images, with `pictures.picture_id`. With a `name`, a digest, only that has gone."""


class Status(enum.StrEnum):
    IMAGE = "image"
    FAILED = "failed"
    FILTERED = "filtered"
    IGNORED = "ignored"
    REMOVED = "removed"
