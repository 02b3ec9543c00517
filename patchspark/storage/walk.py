"""Lists every file below a folder, whatever it is called."""

import os
from collections.abc import Iterator
from dataclasses import dataclass

from patchspark.storage.location import Location


@dataclass(frozen=True)
class FoundFile:
    location: Location
    relative: str
    """The path below the folder that was walked."""


def walk(folder: Location) -> Iterator[FoundFile]:
    """Files in name order. Links are followed, and each real folder is entered once."""
    entered: set[str] = set()

    def visit(current: Location, prefix: str) -> Iterator[FoundFile]:
        real = os.path.realpath(current.path) if current.is_local else current.path
        if real in entered:
            return
        entered.add(real)
        for child in current.children():
            if child.is_folder():
                yield from visit(child, f"{prefix}{child.name}/")
            else:
                yield FoundFile(child, prefix + child.name)

    return visit(folder, "")
