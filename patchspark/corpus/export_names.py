"""A distinct, harmless relative path for each exported image."""

import posixpath
import re
from collections import Counter
from collections.abc import Collection, Iterator

import pyarrow as pa

from patchspark.imaging.recognise import IMAGE_EXTENSIONS, extension_of

_NAME_BYTES = 255
_DEPTH = 12
_EXTENSIONS = {"JPEG": ".jpg", "HEIF": ".heic", "JPEG2000": ".jp2"}
_NO_FILE = re.compile(r"^(?!/|hdfs://|s3://)|\.parquet/")
"""The name of a download, or of a table's row."""


def with_extension(path: str, format: str) -> str:
    """For a download or a table's row, whose path need not say what it is."""
    if extension_of(path) in IMAGE_EXTENSIONS:
        return path
    return path + _EXTENSIONS.get(format, f".{format.lower()}")


def export_names(rows: pa.Table, reserved: Collection[str], *, colons: bool = True) -> list[str]:
    """Each row's path below what was ingested, where no other image wants that.

    Paths that would collide, also on a disk that ignores case or with a folder, move into a folder
    named after their own folder or archive, or failing that after their id. The name itself stays,
    except that without `colons`, which HDFS forbids, each becomes an underscore.
    Rows with the same path and the same image share one file.
    """
    columns = (rows[name].to_pylist() for name in ("path", "name", "image_id", "format"))
    waiting = {
        number: (with_extension(path, format) if _NO_FILE.search(name) else path, name, image_id)
        for number, (path, name, image_id, format) in enumerate(zip(*columns, strict=True))
    }
    names = [""] * len(waiting)
    files = {name.casefold() for name in reserved}
    folders: set[str] = set()
    for level in range(4):
        wanted = {number: _candidate(level, *image) for number, image in waiting.items()}
        if not colons:
            wanted = {number: name.replace(":", "_") for number, name in wanted.items()}
        claims = {(name.casefold(), waiting[number][2]) for number, name in wanted.items()}
        uses = Counter(key for key, _ in claims)
        given: dict[str, str] = {}
        folders.update(parent for name in uses for parent in _parents(name))
        for number, name in wanted.items():
            key = name.casefold()
            if uses[key] == 1 and key not in folders and files.isdisjoint([key, *_parents(key)]):
                names[number] = given.setdefault(key, name)
                del waiting[number]
        files.update(given)
    return names


def _candidate(level: int, path: str, source: str, image_id: str) -> str:
    origin = posixpath.basename(source.removesuffix(path).rstrip("/"))
    folder = ("", origin, image_id[:12], image_id)[level]
    parts = [part for part in path.replace("\0", "").split("/") if part not in ("", ".", "..")]
    prefix = [] if folder in ("", ".", "..") else [folder]
    return "/".join(map(_shortened, [*prefix, *(parts[-_DEPTH:] or [image_id])]))


def _shortened(name: str) -> str:
    if len(name.encode()) <= _NAME_BYTES:
        return name
    extension = posixpath.splitext(name)[1][:6]
    return (
        name.encode()[: _NAME_BYTES - len(extension.encode())].decode(errors="ignore") + extension
    )


def _parents(name: str) -> Iterator[str]:
    while name := posixpath.dirname(name):
        yield name
