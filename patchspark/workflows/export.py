"""Writes the original files back out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from patchspark.corpus.export_names import export_names
from patchspark.corpus.reader import Partition
from patchspark.corpus.table import select
from patchspark.corpus.writer import naming_write_failure
from patchspark.engines.start import EngineLike, start_engine
from patchspark.errors import InputError
from patchspark.options.subset import Subset
from patchspark.progress import Advance, track
from patchspark.storage.location import Location, PathLike
from patchspark.storage.output import RUN_FILE, Output
from patchspark.storage.tables import csv_bytes

MANIFEST_FILE = "manifest.csv"
_MANIFEST_COLUMNS = ["image_id", "source", "format", "width", "height", "bytes", "metadata"]


@dataclass(frozen=True)
class ExportResult:
    summary: dict[str, Any]
    paths: dict[str, str]
    """Each image id's file, below the output folder."""


def export(
    *,
    corpus: PathLike,
    output: PathLike,
    overwrite: bool = False,
    manifest: bool = False,
    subset: Subset = Subset(),
    engine: EngineLike = None,
) -> ExportResult:
    """Write each image's bytes, checked against its id, under the name that it came with.

    `manifest` adds a CSV file that lists each file's id, source and metadata.
    """
    selection = select(corpus, subset)
    folder = Output(output, overwrite=overwrite)
    if f"{folder.folder}/".startswith(f"{selection.corpus}/"):
        raise InputError(f"{folder.folder} is inside the corpus: name another output folder")
    catalog = selection.catalog
    names = export_names(catalog, [RUN_FILE, MANIFEST_FILE], colons=folder.folder.is_local)
    targets = [folder.file(name) for name in names]
    size = int(catalog["bytes"].to_numpy().sum())
    with (
        start_engine(engine, selection.corpus, folder.folder) as running,
        track("Exporting", size / 1e6, "MB") as advance,
    ):
        parts = [
            (partition, [targets[number] for number in partition.entries["number"].to_pylist()])
            for partition in selection.partitions(4 * running.workers)
        ]
        running.map(_write_files, parts, advance)
    if manifest:
        rows = zip(names, catalog.select(_MANIFEST_COLUMNS).to_pylist(), strict=True)
        folder.file(MANIFEST_FILE).write_bytes(csv_bytes([{"file": n, **row} for n, row in rows]))
    summary = {
        "images": len(names),
        "bytes": size,
        "version": selection.version,
        "output": str(folder.folder),
    }
    folder.finish("export", {"summary": summary})
    return ExportResult(summary, dict(zip(catalog["image_id"].to_pylist(), names, strict=True)))


def _write_files(part: tuple[Partition, Sequence[Location]], advance: Advance) -> None:
    partition, targets = part
    for image, target in zip(partition.read(), targets, strict=True):
        with naming_write_failure(target.parent):
            target.write_bytes(image.content)
        advance(len(image.content) / 1e6)
