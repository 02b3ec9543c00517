"""Lists every file below a folder, whatever it is called."""

import os
import stat
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

from patchspark.storage.location import Location


@dataclass(frozen=True)
class FoundFile:
    location: Location
    relative: str
    """The path below the folder that was walked."""
    size: int
    stamp: str | None
    """Changes whenever the bytes do. None for what has no bytes: a broken link, a pipe."""


def find(file: Location) -> FoundFile:
    """One file, as a walk of its folder would give it."""
    if file.is_local:
        return FoundFile(file, file.name, *_local_state(file.path))
    return FoundFile(file, file.name, *_remote_state(file.filesystem.info(file.path)))


def walk(
    folder: Location,
    *,
    skip: Collection[Location] = (),
    on_error: Callable[[Location, OSError], None] | None = None,
) -> Iterator[FoundFile]:
    """Files in name order. Links are followed, and each real folder is entered once.

    The folders in `skip` are not entered. One that cannot be listed is passed to `on_error`,
    if that is given.
    """
    root, entered = folder.real(), {skipped.real() for skipped in skip}

    def visit(current: Location, prefix: str) -> Iterator[FoundFile]:
        if (real := current.real()) in entered:
            return
        entered.add(real)
        try:
            entries = _entries(current)
        except OSError as error:
            if not on_error:
                raise
            on_error(current, error)
            return
        for name, is_folder, state in entries:
            child = current / name
            if not is_folder:
                yield FoundFile(child, prefix + name, *(state or _local_state(child.path)))
            elif not _is_link_into(child, root):
                yield from visit(child, f"{prefix}{name}/")

    return visit(folder, "") if folder.is_folder() else iter(())


def _is_link_into(child: Location, root: Location) -> bool:
    """The walk reaches such a folder anyway, and must give it its own name, which patterns use."""
    is_link = child.is_local and os.path.islink(child.path)
    return is_link and child.real().path.startswith(f"{root.path}/")


def _entries(folder: Location) -> list[tuple[str, bool, tuple[int, str] | None]]:
    """Each child's name, whether it is a folder, and its state if the listing tells that."""
    if folder.is_local:
        with os.scandir(folder.path) as entries:
            return sorted((entry.name, _is_folder(entry), None) for entry in entries)
    return sorted(
        (info["name"].rpartition("/")[2], info["type"] == "directory", _remote_state(info))
        for info in folder.filesystem.ls(folder.path, detail=True)
    )


def _is_folder(entry: os.DirEntry[str]) -> bool:
    # Unlike `entry.is_dir`, `isdir` does not raise on a link that points at itself.
    return os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()


def _local_state(path: str) -> tuple[int, str | None]:
    try:
        status = os.stat(path)
    except OSError:
        return 0, None
    if not stat.S_ISREG(status.st_mode):
        return 0, None
    # Editors and `cp -p` put the modification time back; nothing puts the change time back.
    return status.st_size, f"{status.st_size:x}-{status.st_mtime_ns:x}-{status.st_ctime_ns:x}"


def _remote_state(info: dict) -> tuple[int, str]:
    change = info["etag"].strip('"') if "etag" in info else f"{info['modification_time']:x}"
    return info["size"], f"{info['size']:x}-{change}"
