"""An image's metadata, as the JSON that is stored."""

import json
import math
from collections.abc import Mapping
from typing import Any

from patchspark.corpus.sources.secrets import without_secrets

_MAX_DEPTH = 32


def metadata_json(fields: Mapping[str, Any]) -> str:
    """An object of the fields that have a value, with no secret left in any URL."""
    plain = _plain(fields, _MAX_DEPTH)
    kept = {name: value for name, value in plain.items() if value not in (None, "")}
    return json.dumps(kept, ensure_ascii=False).encode(errors="replace").decode() if kept else "{}"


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
