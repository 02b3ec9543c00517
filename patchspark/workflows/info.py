"""Describes a corpus."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache, partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from patchspark.corpus.columns import numbers_in
from patchspark.corpus.log import Commit
from patchspark.corpus.reader import pixel_counts
from patchspark.corpus.schema import CATALOG
from patchspark.corpus.selection import Selection
from patchspark.corpus.snapshot import Snapshot
from patchspark.corpus.table import open_corpus, select_from
from patchspark.engines.start import EngineLike
from patchspark.options.subset import Subset
from patchspark.result import Result
from patchspark.storage.location import PathLike
from patchspark.storage.output import Output

_HISTORY_LENGTH = 20
_SHEET_IMAGES = 96


@dataclass(frozen=True)
class CorpusInfo(Result):
    catalog: pa.Table = field(repr=False)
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

    >>> patchspark.info(corpus="corpus").summary["images"]
    6
    """
    stored = open_corpus(corpus, subset.corpus_version)
    if output or len(stored.catalog):
        selection = select_from(stored, subset)
    else:
        selection = Selection(stored.location, stored.version, stored.catalog)
    history = stored.history(_HISTORY_LENGTH) if isinstance(stored, Snapshot) else []
    files = selection.catalog["file"] if stored.version is not None else selection.names()["name"]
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
    page = cache(partial(_sheet, summary, selection, subset.seed, engine))
    if output is not None:
        folder = Output(output, overwrite=overwrite)
        folder.add_report(summary, page)
        folder.finish("info", {**selection.provenance, "summary": summary})
    return CorpusInfo(summary, catalog.select(CATALOG.names), page=page if len(catalog) else None)


def _sheet(summary: dict[str, Any], selection: Selection, seed: int, engine: EngineLike) -> bytes:
    from patchspark.reports.info import contact_sheet, thumbnail
    from patchspark.scan.runner import start_runner

    shown = selection.take(selection.shuffled(seed)[:_SHEET_IMAGES])
    with start_runner(engine, selection.corpus) as runner:
        return contact_sheet(summary, shown.catalog, runner.map(thumbnail, shown, "Drawing"))


def _describe(commit: Commit) -> dict[str, Any]:
    time = datetime.fromtimestamp(commit.info.get("timestamp", 0) // 1000, UTC)
    return {
        "version": commit.version,
        "time": time.isoformat(),
        "operation": commit.ours.get("operation") or commit.info.get("operation", "unknown"),
        "counts": commit.ours.get("counts", {}),
    }
