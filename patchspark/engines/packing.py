"""Packs the package and its installed dependencies into one archive for `--archives`.

venv-pack would take a whole environment, with a PySpark that may clash with the cluster's, and
refuses one that has an editable install.
"""

import fnmatch
import io
import shlex
import sys
import tarfile
from collections.abc import Collection
from importlib import metadata
from importlib.util import cache_from_source
from pathlib import Path
from typing import IO

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from patchspark.errors import InputError
from patchspark.progress import track

_PACKAGE = Path(__file__).parents[1]
_FROM_SPARK = {"pyspark", "py4j"}
"""A cluster supplies its own, which must match its JVMs."""

_LAUNCHER = """#!/bin/sh
# This machine's own Python, with the packed libraries ahead of its own.
packed="$(cd "$(dirname "$0")/.." && pwd)/site-packages"
export PYTHONPATH="$packed${{PYTHONPATH:+:$PYTHONPATH}}" PYTHONNOUSERSITE=1
exec {python} "$@"
"""
_SITE_CUSTOMIZE = """\
# Python reads no .pth files on PYTHONPATH, and setuptools supplies distutils through one.
import os
import site

site.addsitedir(os.path.dirname(__file__))
"""

PYTHON = f"python{sys.version_info.major}.{sys.version_info.minor}"


def package_files() -> dict[str, Path]:
    """The files of patchspark itself, by their paths within it."""
    files = (path for path in _PACKAGE.rglob("*") if path.is_file() and path.suffix != ".pyc")
    return {path.relative_to(_PACKAGE).as_posix(): path for path in files}


def dependencies(
    extras: Collection[str], without: Collection[str] = ()
) -> list[metadata.Distribution]:
    """What patchspark needs with these extras, at the versions that are installed here.

    `without` has patterns for the names of libraries to leave out.
    """
    found: dict[str, metadata.Distribution] = {}
    pending = [("patchspark", extra) for extra in ("", *extras)]
    visited = set(pending)
    while pending:
        name, extra = pending.pop()
        found[name] = _installed(name)
        for required in map(Requirement, found[name].requires or []):
            wanted = canonicalize_name(required.name)
            applies = not required.marker or required.marker.evaluate({"extra": extra})
            if applies and wanted not in _FROM_SPARK:
                new = {(wanted, more) for more in ("", *required.extras)} - visited
                visited |= new
                pending += new
    left_out = {"patchspark"}
    for pattern in without:
        if not (matching := fnmatch.filter(found, canonicalize_name(pattern))):
            raise InputError(f"--without {pattern} matches none of {', '.join(sorted(found))}")
        left_out.update(matching)
    return [found[name] for name in sorted(found.keys() - left_out)]


def _installed(name: str) -> metadata.Distribution:
    try:
        distribution = metadata.distribution(name)
    except metadata.PackageNotFoundError:
        raise InputError(f"{name} is not installed here, so it cannot be packed") from None
    if distribution.files is None:
        raise InputError(f"{name} does not list its files: pack from a virtual environment")
    return distribution


def write_environment(
    stream: IO[bytes], libraries: list[metadata.Distribution], python: str
) -> None:
    """A `.tar.gz` of `site-packages`, and `bin/python`, which runs `python` with them.

    No other format will do: from a zip or a plain tar, Spark drops the right to execute.
    """
    files = {f"patchspark/{name}": path for name, path in package_files().items()}
    for library in libraries:
        for file in library.files or []:
            if file.parts[0] != ".." and (path := Path(file.locate())).is_file():
                files[file.as_posix()] = path
    # Executors cannot write to the archive's folder, so each would compile what it imports anew.
    for name, path in list(files.items()):
        if path.suffix == ".py" and (compiled := Path(cache_from_source(path))).is_file():
            files[cache_from_source(name)] = compiled
    scripts = {
        "bin/python": _LAUNCHER.format(python=shlex.quote(python)).encode(),
        "site-packages/sitecustomize.py": _SITE_CUSTOMIZE.encode(),
    }
    with (
        tarfile.open(fileobj=stream, mode="w:gz", compresslevel=1, dereference=True) as archive,
        track("Packing", len(files), "files") as advance,
    ):
        for name, script in scripts.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(script), 0o755
            archive.addfile(entry, io.BytesIO(script))
        for name, path in sorted(files.items()):
            archive.add(path, f"site-packages/{name}", filter=_readable)
            advance(1)


def _readable(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    """Executors run as another user."""
    entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
    entry.mode = 0o755 if entry.mode & 0o100 else 0o644
    return entry
