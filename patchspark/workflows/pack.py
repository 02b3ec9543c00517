"""`pack`: this Python environment in one file, for executors that lack it."""

from collections.abc import Collection

from patchspark.engines.packing import PYTHON, dependencies, write_environment
from patchspark.errors import InputError
from patchspark.result import Result
from patchspark.storage.location import Location, PathLike

EXTRAS = ("aspect", "gpu")


def pack(
    output: PathLike,
    *,
    overwrite: bool = False,
    extras: Collection[str] = (),
    without: Collection[str] = (),
    python: str | None = None,
) -> Result:
    """Write patchspark and its dependencies, as installed here, to a `.tar.gz` file.

    The executors need this platform and this minor version of Python. `python` is its name or
    path on them, by default `python3.N`. `extras` adds the libraries of those extras. `without`
    leaves out libraries that the executors have already, by patterns such as `nvidia-*`.

    >>> patchspark.pack("environment.tar.gz")  # doctest: +SKIP
    """
    file, python = Location.of(output), python or PYTHON
    if not file.name.endswith((".tar.gz", ".tgz")) or file.is_folder():
        raise InputError(f"{file} must be a file that ends in .tar.gz")
    if file.exists() and not overwrite:
        raise InputError(f"{file} exists: use another name, or --overwrite")
    if unknown := set(extras).difference(EXTRAS):
        raise InputError(f"--extra must be one of {', '.join(EXTRAS)}, not {min(unknown)!r}")
    libraries = dependencies(extras, without)
    with file.create() as stream:
        write_environment(stream, libraries, python)
    return Result(
        {
            "archive": str(file),
            "bytes": file.filesystem.size(file.path),
            "python": python,
            "libraries": {library.name: library.version for library in libraries},
        }
    )
