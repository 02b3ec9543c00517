"""Lists the files of a folder."""

import os
from collections.abc import Iterator
from contextlib import suppress

from patchspark.corpus.sources.items import IGNORED, Item, metadata_json
from patchspark.corpus.sources.voc import VocNotes
from patchspark.imaging.recognise import IMAGE_EXTENSIONS, extension_of, is_litter
from patchspark.storage.location import Location
from patchspark.storage.text import printable
from patchspark.storage.walk import FoundFile, walk


def list_folder(folder: Location, corpus: Location) -> Iterator[Item | None]:
    """Name order brings a VOCdevkit's notes before its photos, and its masks after them."""
    voc, unlisted = VocNotes(), []

    def note_failure(below: Location, error: OSError) -> None:
        problem = f"cannot list the folder: {error.strerror or error}"
        unlisted.append(Item(printable(str(below)), problem=problem))

    for found in walk(folder, skip=[corpus], on_error=note_failure):
        item = file_item(found)
        if is_litter(found.relative) or voc.is_mask(item.name):
            yield IGNORED
        elif found.stamp is None:
            is_photo = extension_of(item.name) in IMAGE_EXTENSIONS
            yield item._replace(problem="a broken link, or not a file") if is_photo else IGNORED
        elif voc.is_note(item.name):
            with suppress(OSError):
                voc.add(item.name, found.location.read_bytes())
            yield IGNORED
        elif notes := voc.describe(item.name):
            yield item._replace(metadata=metadata_json(notes))
        else:
            yield item
    yield from unlisted


def file_item(found: FoundFile) -> Item:
    name = str(found.location)
    path = printable(found.relative)
    return Item(printable(name), path, found.stamp or "", file=os.fsencode(name), size=found.size)
