"""What executors on other machines need: the package, its dependencies, and the driver's paths."""

import os
import sys
import tempfile
import uuid
import weakref
import zipfile
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

from pyspark import SparkContext

from patchspark.engines.jobs import job_group
from patchspark.engines.packing import package_files
from patchspark.errors import InputError, PatchsparkError
from patchspark.storage.location import Location

_ARCHIVE = "patchspark-package.zip"
_NEEDED = ("numba", "numpy", "PIL", "pillow_heif", "pyarrow", "threadpoolctl")
_CACHE_LOCATORS = (
    "patchspark.engines.kernel_cache.PortableLocator,"
    "InTreeCacheLocator,UserWideCacheLocator,IPythonCacheLocator,ZipCacheLocator"
)

Stamp = tuple[int, int] | None
"""A path's size and time of change, or None if it is not there."""


def prepare_executors(context: SparkContext) -> None:
    """Send the driver's own copy of the package, and check that executors can run it."""
    if not any(_ARCHIVE in archive for archive in context.listArchives):
        _ship_package(context)

    # Nested, so that it is pickled by value and runs where patchspark cannot be imported.
    def missing(names: tuple[str, ...]) -> tuple[str, list[str]]:
        from importlib.util import find_spec

        return sys.executable, [name for name in names if not find_spec(name)]

    try:
        with job_group(context) as submit:
            ((python, absent),) = submit(
                context.parallelize([_NEEDED], 1).map(missing).collect
            ).result()
    except PatchsparkError as error:
        raise PatchsparkError(f"the executors cannot run {context.pythonExec}. {error}") from None
    if absent:
        raise missing_dependency(", ".join(absent), python)


def missing_dependency(name: str, python: str = "Python") -> InputError:
    return InputError(
        f"the executors' {python} lacks {name}: send them an environment made by"
        " `patchspark pack`, or a module of your own with --py-files"
    )


def _ship_package(context: SparkContext) -> None:
    """As an archive, which Spark unpacks on a task's path: numba needs real files, not a zip."""
    folder = tempfile.TemporaryDirectory()
    weakref.finalize(context, folder.cleanup)  # Executors that join later fetch it too.
    file = Path(folder.name, _ARCHIVE)
    with zipfile.ZipFile(file, "w", strict_timestamps=False) as archive:
        for name, path in package_files().items():
            archive.write(path, name)
    context.addArchive(f"{file.as_uri()}#patchspark")
    context.environment.setdefault("NUMBA_CACHE_LOCATOR_CLASSES", _CACHE_LOCATORS)


def require_visible(context: SparkContext, locations: Iterable[Location]) -> None:
    """Refuse a local path unless the executors show that they see the very same one."""
    local = sorted({location for location in locations if location.is_local})
    if not local:
        return
    with ExitStack() as cleanup:
        witnesses = [_witness(location, cleanup) for location in local]
        expected = _stamps(witnesses)
        # Spark deals the first tasks out among all its executors.
        tasks = context.defaultParallelism
        looks = context.parallelize(range(tasks), tasks).map(lambda _: _stamps(witnesses))
        seen = cleanup.enter_context(job_group(context))(looks.collect).result()
    for path, stamp, *stamps in zip(local, expected, *seen, strict=True):
        if set(stamps) != {stamp}:
            raise InputError(
                f"{path} is on the driver's disk, which the executors do not share:"
                " use an hdfs:// URI, or a folder that every machine mounts at the same path"
            )


def _witness(location: Location, cleanup: ExitStack) -> Path:
    """Something to compare. A folder gets a passing file, which no mere copy of it would hold."""
    path = Path(location.nearest_existing().path)
    if not path.is_dir():
        return path
    token = path / f".patchspark-probe-{uuid.uuid4().hex}"
    try:
        token.touch()
    except OSError:
        return path
    cleanup.callback(token.unlink)
    return token


def _stamps(paths: list[Path]) -> list[Stamp]:
    found = (path.stat() if os.path.exists(path) else None for path in paths)
    return [(status.st_size, int(status.st_mtime)) if status else None for status in found]
