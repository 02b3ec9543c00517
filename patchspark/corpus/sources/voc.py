"""The annotations of a VOCdevkit, whether it is a folder or still in its archive."""

import re
from collections import defaultdict
from contextlib import suppress
from typing import Any
from xml.etree import ElementTree

_ANNOTATION = re.compile(r"(.*)/Annotations/([^/]+)\.xml")
_SPLIT = re.compile(r"(.*)/ImageSets/Main/([^/]+)\.txt")
_PHOTO = re.compile(r"(.*)/JPEGImages/([^/]+)\.\w+")
_MASK = re.compile(r"(.*)/Segmentation(?:Class|Object)\w*/[^/]+")
_YEAR = re.compile(r"VOC(\d{4})[^/]*$")
_NARROWEST_FIRST = ("train", "val", "test", "trainval")


class VocNotes:
    """Collects notes by the folder of each year, and then describes that year's photos."""

    def __init__(self) -> None:
        self._years: set[str] = set()
        self._objects: dict[tuple[str, str], int] = {}
        self._splits: dict[tuple[str, str], list[str]] = defaultdict(list)

    @staticmethod
    def is_note(name: str) -> bool:
        return name.endswith((".xml", ".txt")) and bool(
            _ANNOTATION.fullmatch(name) or _SPLIT.fullmatch(name)
        )

    def add(self, name: str, content: bytes) -> None:
        if match := _ANNOTATION.fullmatch(name):
            # A photo is worth keeping without its object count.
            with suppress(ElementTree.ParseError, LookupError, ValueError):
                objects = ElementTree.fromstring(content).findall("object")
                self._objects[match[1], match[2]] = len(objects)
        elif match := _SPLIT.fullmatch(name):
            # The lists for single classes, such as `cat_val.txt`, have a second column.
            for words in map(str.split, content.decode("utf-8-sig", "replace").splitlines()):
                if len(words) == 1:
                    self._splits[match[1], words[0]].append(match[2])
        if match:
            self._years.add(match[1])

    def is_mask(self, name: str) -> bool:
        """Segmentation masks are PNG files, but labels rather than photos."""
        match = self._years and _MASK.fullmatch(name)
        return bool(match and match[1] in self._years)

    def describe(self, name: str) -> dict[str, Any]:
        match = self._years and _PHOTO.fullmatch(name)
        if not match or match[1] not in self._years:
            return {}
        year, key = _YEAR.search(match[1]), (match[1], match[2])
        splits = sorted(set(self._splits.get(key, ())))
        return {
            "year": int(year[1]) if year else None,
            "split": next((name for name in (*_NARROWEST_FIRST, *splits) if name in splits), None),
            "splits": splits,
            "objects": self._objects.get(key),
        }
