"""The columns of a corpus. docs/corpus.md describes them for other tools."""

import enum

import pyarrow as pa

FORMAT = 1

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
"""The Delta table itself."""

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
"""Where each image is. An id's last row counts; without a `file`, the image has left."""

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


class Status(enum.StrEnum):
    IMAGE = "image"
    FAILED = "failed"
    FILTERED = "filtered"
    IGNORED = "ignored"
    REMOVED = "removed"
