"""The files that webdataset, img2dataset and Google Takeout put beside each image."""

import json
import posixpath
from collections import defaultdict
from contextlib import suppress
from typing import Any

import webencodings

from patchspark.corpus.sources.takeout import is_takeout, sidecar_names

MAX_SIDECAR_BYTES = 2**20
_TEXT_FIELDS = {".txt": "caption", ".cls": "class"}


class Sidecars:
    """`0001.json`, `0001.txt` and `0001.cls` describe `0001.jpg`, as Takeout's files do theirs."""

    def __init__(self) -> None:
        self._fields: dict[str, dict[str, Any]] = defaultdict(dict)
        self.takeout: dict[str, dict[str, Any]] = {}
        """By the file's name in lower case."""

    @staticmethod
    def is_note(name: str, size: int) -> bool:
        return name.lower().endswith((".json", *_TEXT_FIELDS)) and size <= MAX_SIDECAR_BYTES

    def add(self, name: str, content: bytes) -> None:
        stem, extension = posixpath.splitext(name)
        if field := _TEXT_FIELDS.get(extension.lower()):
            self._fields[stem].setdefault(field, _text(content).strip())
        elif is_takeout(fields := json_fields(content)):
            self.takeout[name.lower()] = fields
        else:
            self._fields[stem].update(fields)

    def describe(self, name: str) -> dict[str, Any]:
        own = self._fields.get(name, {}) | self._fields.get(posixpath.splitext(name)[0], {})
        names = sidecar_names(name) if self.takeout else ()
        return own | next(filter(None, map(self.takeout.get, names)), {})


def json_fields(content: bytes) -> dict[str, Any]:
    """A photo is worth keeping without the notes of a file that is no JSON object."""
    with suppress(ValueError, RecursionError):
        if isinstance(fields := json.loads(_text(content)), dict):
            return fields
    return {}


def _text(content: bytes) -> str:
    return str(webencodings.decode(content, "utf-8")[0])
