"""Finds the JSON file in which Google Takeout describes a photo."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from typing import Any

_SUFFIX = ".supplemental-metadata"
_LONGEST_STEM = 46
_COPY = re.compile(r"\(\d+\)$")
_EDITED = re.compile(
    r"[-_ ](edited|effects|smile|mix|bearbeitet|modifié|modificato|editado|ha editado|editat"
    r"|bewerkt|edytowane|redigerad|redigeret|redigert|muokattu|upraveno|измененный|編集済み|已修改)$"
)


def sidecar_names(photo: str) -> Iterator[str]:
    """What the photo's file may be called, in lower case, the likeliest first.

    Takeout cuts these names short, moves a copy's `(1)` to their end, and lets an edited photo
    share its original's.
    """
    folder, name = posixpath.split(photo.lower())
    stem, extension = posixpath.splitext(name)
    readings = [(stem, "")]
    if copy := _COPY.search(stem):
        readings.append((stem[: copy.start()], copy[0]))
    readings += [(_EDITED.sub("", base), n) for base, n in readings if _EDITED.search(base)]
    for base, number in readings:
        whole = base + extension + _SUFFIX
        shortest = min(len(whole) - len(_SUFFIX), _LONGEST_STEM)
        for length in (*range(len(whole), shortest - 1, -1), len(base)):
            yield f"{folder}/{whole[:length]}{number}.json".removeprefix("/" * (not folder))


def is_takeout(fields: Mapping[str, Any]) -> bool:
    return "photoTakenTime" in fields or ("title" in fields and "creationTime" in fields)
