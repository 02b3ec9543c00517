"""The files that webdataset, img2dataset and Google Takeout put beside each image."""

import json
import logging
import posixpath
from collections import defaultdict
from contextlib import suppress
from typing import Any

import webencodings

from patchspark.corpus.sources.takeout import is_takeout, sidecar_names

logger = logging.getLogger(__name__)

MAX_SIDECAR_BYTES = 2**20
_TEXT_FIELDS = {".txt": "caption", ".cls": "class"}


class Sidecars:
    """`0001.json`, `0001.txt` and `0001.cls` describe `0001.jpg`, as Takeout's files do theirs."""

    def __init__(self) -> None:
        self._fields: dict[str, dict[str, Any]] = defaultdict(dict)
        self._broken: dict[str, str] = {}
        self.takeout: dict[str, dict[str, Any]] = {}
        """By the file's name in lower case."""

    @staticmethod
    def is_note(name: str, size: int) -> bool:
        return name.lower().endswith((".json", *_TEXT_FIELDS)) and size <= MAX_SIDECAR_BYTES

    def add(self, name: str, content: bytes) -> None:
        stem, extension = posixpath.splitext(name)
        if field := _TEXT_FIELDS.get(extension.lower()):
            self._fields[stem].setdefault(field, _text(content).strip())
        elif (fields := json_fields(content)) is None:
            self._broken[name.lower()] = name
        elif is_takeout(fields):
            self.takeout[name.lower()] = fields
        else:
            self._fields[stem].update(fields)

    def describe(self, name: str) -> dict[str, Any]:
        own = self._fields.get(name, {}) | self._fields.get(posixpath.splitext(name)[0], {})
        for sidecar in sidecar_names(name) if self.takeout or self._broken else ():
            if sidecar in self.takeout:
                return own | self.takeout[sidecar]
            if sidecar in self._broken:
                report_broken(self._broken.pop(sidecar))
        return own


def json_fields(content: bytes) -> dict[str, Any] | None:
    """None if it is not JSON."""
    with suppress(ValueError, RecursionError):
        return fields if isinstance(fields := json.loads(_text(content)), dict) else {}
    return None


def report_broken(sidecar: object) -> None:
    logger.warning("%s is not valid JSON, so its photo has no metadata from it.", sidecar)


def _text(content: bytes) -> str:
    return str(webencodings.decode(content, "utf-8")[0])
