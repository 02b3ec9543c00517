"""Describes a corpus."""

from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from patchspark.corpus.columns import numbers_in
from patchspark.corpus.log import Commit
from patchspark.corpus.reader import pixel_counts
from patchspark.corpus.schema import CATALOG
from patchspark.corpus.selection import Selection
from patchspark.corpus.table import Snapshot, open_corpus, select_from
from patchspark.engines.start import EngineLike, start_engine
from patchspark.options.subset import Subset
from patchspark.scan.fold import map_corpus
from patchspark.storage.location import PathLike
from patchspark.storage.output import Output

_HISTORY_LENGTH = 20
_SHEET_IMAGES = 96


@dataclass(frozen=True)
class CorpusInfo:
    summary: dict[str, Any]
    catalog: pa.Table
    """A row for each image, in id order, with every column but its bytes."""


def info(
    *,
    corpus: PathLike,
    subset: Subset = Subset(),
    output: PathLike | None = None,
    overwrite: bool = False,
    engine: EngineLike = None,
) -> CorpusInfo:
    """Totals and history, from the index alone.

    With `output`, also write a contact sheet there; only its images are read.
    """
    stored = open_corpus(corpus, subset.corpus_version)
    if output or len(stored.catalog):
        selection = select_from(stored, subset)
    else:
        selection = Selection(stored.location, stored.version, stored.catalog)
    history = stored.history(_HISTORY_LENGTH) if isinstance(stored, Snapshot) else []
    files = selection.catalog["file"] if history else selection.names()["name"]
    catalog = selection.catalog
    formats = pc.value_counts(catalog["format"]).to_pylist()
    summary = {
        "corpus": str(stored.location),
        "version": stored.version,
        "images": len(catalog),
        "megapixels": int(pixel_counts(catalog).sum()) / 1e6,
        "bytes": int(numbers_in(catalog["bytes"]).sum()),
        "files": len(files.unique()),
        "formats": dict(Counter({f["values"]: f["counts"] for f in formats}).most_common()),
        "history": list(map(_describe, history)),
        "failed": len(selection.failures),
        "failures": [{"source": name, "reason": reason} for name, reason in selection.failures],
    }
    if output is not None:
        from patchspark.reports.info import contact_sheet, thumbnail
        from patchspark.reports.page import REPORT_FILE

        folder = Output(output, overwrite=overwrite)
        shown = selection.take(selection.shuffled(subset.seed)[:_SHEET_IMAGES])
        with start_engine(engine, stored.location) as running:
            pictures = map_corpus(running, thumbnail, shown, "Drawing")
        summary["report"] = str(folder.folder / REPORT_FILE)
        folder.file(REPORT_FILE).write_bytes(contact_sheet(summary, shown.catalog, pictures))
        folder.finish("info", {**selection.provenance, "summary": summary})
    return CorpusInfo(summary, catalog.select(CATALOG.names))


def _describe(commit: Commit) -> dict[str, Any]:
    time = datetime.fromtimestamp(commit.milliseconds // 1000, UTC)
    return {
        "version": commit.version,
        "time": time.isoformat(),
        "operation": commit.operation,
        "counts": commit.manifest.counts if commit.manifest else {},
    }
