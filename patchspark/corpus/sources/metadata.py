"""An image's metadata, as the JSON that is stored."""

import json
import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import pyarrow as pa

from patchspark.corpus.sources.secrets import without_secrets

_MAX_DEPTH = 32


def metadata_json(fields: Mapping[str, Any]) -> str:
    """An object of the fields that have a value, with no secret left in any URL."""
    plain = _plain(fields, _MAX_DEPTH)
    kept = {name: value for name, value in plain.items() if value not in (None, "")}
    return json.dumps(kept, ensure_ascii=False).encode(errors="replace").decode() if kept else "{}"


def fields_of(batch: pa.RecordBatch) -> list[dict[str, Any]]:
    """Each row. A cell that Python cannot hold, such as a date in the year 0, costs no image."""
    with suppress(OverflowError, ValueError):
        return list(batch.to_pylist())
    rows = zip(*(map(_value, column) for column in batch.columns), strict=True)
    return [dict(zip(batch.column_names, row, strict=True)) for row in rows]


def _value(cell: pa.Scalar) -> Any:
    with suppress(OverflowError, ValueError):
        return cell.as_py()
    with suppress(ValueError, pa.ArrowException):
        return cell.cast(pa.string()).as_py()
    return None


def _plain(value: Any, depth: int) -> Any:
    """NaN and binary data have no place in JSON, and its readers fail on what is nested deep."""
    if isinstance(value, str):
        return without_secrets(value)
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, bytes | bytearray) or not depth:
        return None
    if isinstance(value, Mapping):
        return {without_secrets(str(name)): _plain(each, depth - 1) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each, depth - 1) for each in value]
    return str(value)
