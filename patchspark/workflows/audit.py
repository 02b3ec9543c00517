"""`audit`: which corpus photos the regions of some images came from."""

import logging
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from patchspark.core.audit.exhibits import exhibits_of
from patchspark.core.audit.findings import FINDINGS_FILE, findings_table, strongest_first
from patchspark.core.audit.queries import QuerySet, blocks_of, query_set
from patchspark.core.audit.regions import Region
from patchspark.core.audit.trace import trace
from patchspark.corpus.selection import Selection
from patchspark.corpus.table import select
from patchspark.engines.base import Engine
from patchspark.engines.start import EngineLike, start_engine
from patchspark.imaging.inputs import ImagesLike
from patchspark.options.audit import AuditOptions
from patchspark.options.subset import Subset
from patchspark.reports.audit import audit_report
from patchspark.reports.page import REPORT_FILE
from patchspark.storage.location import PathLike
from patchspark.storage.output import claim_output

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class AuditResult:
    summary: dict[str, Any]
    findings: pa.Table = field(repr=False)
    """A row for each region, strongest first: the table in `findings.parquet`."""


def audit(
    queries: ImagesLike,
    *,
    corpus: PathLike,
    output: PathLike | None = None,
    overwrite: bool = False,
    options: AuditOptions = AuditOptions(),
    subset: Subset = Subset(),
    engine: EngineLike = None,
) -> AuditResult:
    """Find the regions of the query images that were copied from images of the corpus.

    `queries` are files, folders or arrays of shape (height, width[, channels]), or the path of a
    second corpus. With `output`, the findings are written there, with a report.
    """
    started = time.time()
    audited = query_set(queries)
    folder = claim_output(output, overwrite, audited.files)
    selection = select(corpus, subset)
    audited.check()
    with start_engine(engine, selection.corpus) as running:
        regions, untextured = _trace_all(running, selection, audited, options)
        exhibits = exhibits_of(running, selection, audited, regions) if folder else []
    findings = findings_table(regions, audited.labels, selection)
    summary = _summary(regions, untextured, audited.labels, selection)
    summary["seconds"] = {"total": round(time.time() - started, 4)}
    if folder is not None:
        summary["report"] = str(folder.folder / REPORT_FILE)
        with folder.file(FINDINGS_FILE).create() as stream:
            pq.write_table(findings, stream)
        folder.file(REPORT_FILE).write_bytes(audit_report(summary, options, exhibits))
        asked = {"options": asdict(options), "subset": asdict(subset), "queries": audited.labels}
        folder.finish("audit", {"corpus": str(selection.corpus), **asked, "summary": summary})
    return AuditResult(summary, findings)


def _trace_all(
    engine: Engine, selection: Selection, audited: QuerySet, options: AuditOptions
) -> tuple[list[Region], list[int]]:
    """The regions, strongest first, and the queries in which nothing could be searched for."""
    regions, untextured, done = [], [], 0
    for block in blocks_of(audited.read(), options.k):
        first, done = done + 1, done + len(block.queries)
        label = f"images {first:,} to {done:,} of {len(audited.labels):,}"
        regions += trace(engine, selection, block, options, label)
        counts = np.bincount(block.owners, minlength=len(block.queries))
        untextured += [block.queries[index].number for index in np.flatnonzero(counts == 0)]
    return strongest_first(regions), untextured


def _summary(
    regions: Sequence[Region], untextured: list[int], labels: list[str], selection: Selection
) -> dict[str, Any]:
    notices = []
    if untextured:
        notices.append(
            f"Too flat or too small to trace, and compared only by their bytes: {len(untextured):,}"
            f" of the query images, such as {labels[untextured[0]]}."
        )
        logger.warning(notices[-1])
    return {
        "findings": len(regions),
        "query_images": len(labels),
        "images_affected": len({region.query for region in regions}),
        "images_identical": sum(region.identical for region in regions),
        "images_untextured": len(untextured),
        "sources": len({region.source for region in regions}),
        "images_searched": len(selection),
        "corpus_version": selection.version,
        "notices": notices,
    }
