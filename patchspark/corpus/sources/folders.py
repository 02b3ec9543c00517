"""Lists the files of a folder."""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any

from patchspark.corpus.sources.items import IGNORED, Item
from patchspark.corpus.sources.metadata import metadata_json
from patchspark.corpus.sources.sidecars import MAX_SIDECAR_BYTES, json_fields, report_broken
from patchspark.corpus.sources.tables import is_table
from patchspark.corpus.sources.takeout import is_takeout, sidecar_names
from patchspark.corpus.sources.voc import VocNotes
from patchspark.imaging.recognise import IMAGE_EXTENSIONS, extension_of, is_litter
from patchspark.storage.location import Location
from patchspark.storage.output import LOG_FOLDER, RUN_FILE
from patchspark.storage.text import printable
from patchspark.storage.walk import FoundFile, find, walk


def list_folder(folder: Location, corpus: Location) -> Iterator[Item | None]:
    """Name order brings a VOCdevkit's notes before its photos, and its masks after them."""
    voc, takeout, unlisted = VocNotes(), _TakeoutNotes(), []

    def note_failure(below: Location, error: OSError) -> None:
        if not is_litter(f"{below.path.removeprefix(folder.path)}/"):
            problem = f"cannot list the folder: {error.strerror or error}"
            unlisted.append(Item(printable(str(below)), problem=problem))

    @cache
    def is_in_a_store(below: Location) -> bool:
        """Only its log tells which files of a Delta table count, and results are no sources."""
        is_result = "patchspark_format" in (_fields(below / RUN_FILE) or {})
        is_store = is_result or (below / LOG_FOLDER).exists()
        return is_store or (below != folder and is_in_a_store(below.parent))

    for found in walk(folder, skip=[corpus], on_error=note_failure):
        item = file_item(found)
        is_photo = extension_of(item.name) in IMAGE_EXTENSIONS
        if is_litter(found.relative) or voc.is_mask(item.name):
            yield IGNORED
        elif found.stamp is None:
            yield item._replace(problem="a broken link, or not a file") if is_photo else IGNORED
        elif is_table(item.name):
            yield IGNORED if is_in_a_store(found.location.parent) else item
        elif voc.is_note(item.name):
            with suppress(OSError):
                voc.add(item.name, found.location.read_bytes())
            yield IGNORED
        elif notes := voc.describe(item.name) or (is_photo and takeout.describe(found.location)):
            yield item._replace(metadata=metadata_json(notes))
        else:
            yield item
    yield from unlisted


def file_item(found: FoundFile) -> Item:
    name = str(found.location)
    path = printable(found.relative)
    return Item(printable(name), path, found.stamp or "", file=os.fsencode(name), size=found.size)


class _TakeoutNotes:
    def __init__(self) -> None:
        self._json_files = lru_cache(64)(_json_files)

    def describe(self, photo: Location) -> dict[str, Any]:
        if files := self._json_files(photo.parent):
            for name in filter(None, map(files.get, sidecar_names(photo.name))):
                if (fields := _fields(photo.parent / name)) is None:
                    report_broken(photo.parent / name)
                elif is_takeout(fields):
                    return fields
        return {}


def _json_files(folder: Location) -> dict[str, str]:
    with suppress(OSError):
        return {name.lower(): name for name in folder.names() if name.lower().endswith(".json")}
    return {}


def _fields(file: Location) -> dict[str, Any] | None:
    with suppress(OSError):
        if (found := find(file)).stamp and found.size <= MAX_SIDECAR_BYTES:
            return json_fields(file.read_bytes())
    return {}
