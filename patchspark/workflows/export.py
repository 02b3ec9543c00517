"""Writes the original files back out."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from patchspark.corpus.export_names import export_names
from patchspark.corpus.reader import Partition
from patchspark.corpus.selection import Selection
from patchspark.corpus.table import open_corpus, select_from
from patchspark.corpus.without import without_copies
from patchspark.corpus.writer import naming_write_failure
from patchspark.engines.start import EngineLike, start_engine
from patchspark.options.subset import Subset
from patchspark.progress import Advance, track
from patchspark.result import Result
from patchspark.storage.location import Location, PathLike
from patchspark.storage.output import RUN_FILE, Output
from patchspark.storage.tables import csv_bytes

MANIFEST_FILE = "manifest.csv"
_MANIFEST_COLUMNS = (
    *("file", "image_id", "source", "format", "width", "height", "bytes", "metadata", "names"),
)


@dataclass(frozen=True)
class ExportResult(Result):
    paths: dict[str, str] = field(repr=False)
    """Each image id's first file, below the output folder."""


def export(
    *,
    corpus: PathLike,
    output: PathLike,
    overwrite: bool = False,
    manifest: bool = False,
    without: PathLike | Sequence[PathLike] | None = None,
    subset: Subset = Subset(),
    engine: EngineLike = None,
) -> ExportResult:
    """Write each image's bytes, checked against its id, under each name that was selected.

    `manifest` adds a CSV file with each file's id, names and metadata. `without` is the output
    folder of a `dedup` run, or a list of them, whose copies are left out. A pattern that matches
    nothing is refused.

    >>> result = patchspark.export(corpus="corpus", output="exported", manifest=True)
    """
    stored = open_corpus(corpus, subset.corpus_version)
    selection = select_from(stored, subset, strict=True)
    names, counts = selection.names("path", "metadata"), {}
    folder = _claim(output, overwrite, selection, stored.image_names)
    if without is not None:
        kept = without_copies(selection, names, without)
        names, counts = kept, {"dropped": len(names) - len(kept)}
    selection = selection.having(names["image_id"])
    numbers = pc.index_in(names["image_id"], selection.catalog["image_id"])
    names = names.append_column("format", selection.catalog["format"].take(numbers))
    paths = export_names(names, [RUN_FILE, MANIFEST_FILE], colons=folder.folder.is_local)
    files: dict[str, list[str]] = defaultdict(list)
    for path, image_id in dict(zip(paths, names["image_id"].to_pylist(), strict=True)).items():
        files[image_id].append(path)
    targets = [list(map(folder.file, each)) for each in files.values()]
    size = int(selection.catalog["bytes"].to_numpy() @ list(map(len, targets)))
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
        rows = _manifest(selection.catalog, names, paths, stored.image_names)
        folder.file(MANIFEST_FILE).write_bytes(csv_bytes(rows, _MANIFEST_COLUMNS))
    summary = {
        "images": len(selection),
        "files": sum(map(len, targets)),
        **counts,
        "failed": len(selection.failures),
        "bytes": size,
        "version": selection.version,
        "output": str(folder.folder),
    }
    folder.finish("export", {**selection.provenance, "summary": summary})
    return ExportResult(summary, {image_id: each[0] for image_id, each in files.items()})


def _claim(output: PathLike, overwrite: bool, selection: Selection, names: pa.Table) -> Output:
    is_plain = selection.version is None
    originals = map(Location.of, names["name"].to_pylist()) if is_plain and overwrite else ()
    stored = None if is_plain else selection.corpus
    return Output(output, overwrite=overwrite, inputs=originals, corpus=stored)


def _write_files(part: tuple[Partition, Sequence[Sequence[Location]]], advance: Advance) -> None:
    partition, targets = part
    for image, files in zip(partition.read(), targets, strict=True):
        for file in files:
            with naming_write_failure(file.parent):
                file.write_bytes(image.content)
            advance(len(image.content) / 1e6)


def _manifest(
    catalog: pa.Table, written: pa.Table, paths: list[str], names: pa.Table
) -> list[dict[str, Any]]:
    every = defaultdict(list)
    for row in names.select(["image_id", "name"]).to_pylist():
        every[row["image_id"]].append(row["name"])
    described = catalog.select([name for name in _MANIFEST_COLUMNS if name in catalog.column_names])
    images = {row["image_id"]: row for row in described.to_pylist()}
    return [
        images[row["image_id"]]
        | {"file": path, "source": row["name"], "metadata": row["metadata"] or "{}"}
        | {"names": json.dumps(every[row["image_id"]], ensure_ascii=False)}
        for path, row in zip(paths, written.to_pylist(), strict=True)
    ]
