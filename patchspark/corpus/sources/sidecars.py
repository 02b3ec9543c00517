"""The files that webdataset and img2dataset shards put beside each image."""

import json
import posixpath
from collections import defaultdict
from contextlib import suppress
from typing import Any

_TEXT_FIELDS = {".txt": "caption", ".cls": "class"}
_MAX_BYTES = 2**20


class Sidecars:
    """`0001.json`, `0001.txt` and `0001.cls` describe `0001.jpg`."""

    def __init__(self) -> None:
        self._fields: dict[str, dict[str, Any]] = defaultdict(dict)

    @staticmethod
    def is_note(name: str, size: int) -> bool:
        return name.endswith((".json", *_TEXT_FIELDS)) and size <= _MAX_BYTES

    def add(self, name: str, content: bytes) -> None:
        stem, extension = posixpath.splitext(name)
        text = content.decode("utf-8-sig", "replace").strip()
        if extension in _TEXT_FIELDS:
            self._fields[stem].setdefault(_TEXT_FIELDS[extension], text)
            return
        with suppress(ValueError, RecursionError):
            if isinstance(fields := json.loads(text, parse_constant=lambda _: None), dict):
                self._fields[stem].update(fields)

    def describe(self, name: str) -> dict[str, Any]:
        return self._fields.get(posixpath.splitext(name)[0], {})
