"""`audit`: which corpus photos the regions of some images came from."""

import logging
import math
import time
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from patchspark.core.audit.earlier import STATE_FILE, Earlier, state_bytes
from patchspark.core.audit.exhibits import Exhibit, exhibits_of
from patchspark.core.audit.findings import Tables
from patchspark.core.audit.queries import QuerySet
from patchspark.core.audit.regions import OWN_IMAGE, Region
from patchspark.core.audit.trace import Traced, blocks_of, prepared, trace
from patchspark.corpus.selection import Selection
from patchspark.corpus.table import select
from patchspark.engines.start import EngineLike
from patchspark.errors import InputError
from patchspark.imaging.inputs import ImagesLike
from patchspark.options.audit import AuditOptions
from patchspark.options.estimate import EstimateOptions
from patchspark.options.subset import Subset
from patchspark.progress import some_names
from patchspark.reports.audit import audit_report
from patchspark.result import Result
from patchspark.scan.estimate import Estimate, estimate_job
from patchspark.scan.runner import Runner, start_runner
from patchspark.storage.location import PathLike
from patchspark.storage.output import claim_output

logger = logging.getLogger(__name__)

_COMMON_SHOWN = 12


@dataclass(frozen=True)
class AuditResult(Result):
    """The three tables of an audit, each strongest first."""

    findings: pa.Table = field(repr=False)
    """A row for each copied region: the table in `findings.parquet`."""
    pairs: pa.Table = field(repr=False)
    """A row for each query and source with a finding: the table in `pairs.parquet`."""
    common: pa.Table = field(repr=False)
    """Shared stamps, captions, axes and text, which are no findings: `common.parquet`."""


def audit(
    queries: ImagesLike,
    *,
    corpus: PathLike | None = None,
    output: PathLike | None = None,
    overwrite: bool = False,
    options: AuditOptions = AuditOptions(),
    subset: Subset = Subset(),
    since: PathLike | None = None,
    engine: EngineLike = None,
) -> AuditResult:
    """Find the regions of the query images that were copied from images of the corpus.

    `queries` are files, folders, arrays or PIL images, or the path of a corpus, which may be the
    searched one. With `clones`, the corpus may be left out. With `output`, the tables are written
    there with a report, and a long audit that was cut short resumes when it is called again.
    `since` is the output of an earlier audit, whose pairs of images are not compared again.

    >>> from PIL import Image
    >>> forged = Image.open("cat.jpg")
    >>> forged.paste(Image.open("photos/coffee.jpg").crop((200, 150, 320, 270)).rotate(90))
    >>> [found] = patchspark.audit(forged, corpus="corpus").findings.to_pylist()
    >>> found["source"].endswith("coffee.jpg"), round(found["angle"])
    (True, 90)
    """
    started = time.time()
    if corpus is None and (since is not None or not options.clones):
        raise InputError("there is nothing to search: give --corpus, or only --clones")
    audited = QuerySet(queries)
    folder = claim_output(output, overwrite, audited.files)
    selection = None if corpus is None else select(corpus, subset)
    earlier = None
    if selection and since is not None and not (folder and folder.is_first_run(since)):
        earlier = Earlier(since, selection, options)
    shared = [selection.corpus] if selection else []
    with start_runner(engine, *shared, output=folder) as runner:
        read = audited.read(selection.corpus if selection else None, options.region)
        traced = trace(runner, read, selection, options, earlier)
        findings = [region for region in traced.regions if not region.common]
        common = [region for region in traced.regions if region.common]

        def exhibits(runner: Runner) -> tuple[list[Exhibit], list[Exhibit]]:
            some = exhibits_of(runner, selection, audited, common, _COMMON_SHOWN, _COMMON_SHOWN)
            return exhibits_of(runner, selection, audited, findings), some

        shown = exhibits(runner) if folder else None
    named = Tables(audited.labels, traced.queries, selection)
    tables = named.regions(findings), named.pairs(findings), named.regions(common)
    summary = _summary(traced, findings, audited.labels, selection)
    summary |= {"pairs": len(tables[1]), **runner.summary, **audited.failures.summary}
    if earlier:
        summary["since"] = {"output": str(since), "new_images": len(earlier.new_images)}
    summary["seconds"] = {"total": round(time.time() - started, 4)}

    @cache
    def page() -> bytes:
        with start_runner("threads") as local:
            return audit_report(summary, options, named, *(shown or exhibits(local)))

    if folder is not None:
        for name, table in zip(("findings", "pairs", "common"), tables, strict=True):
            with folder.file(f"{name}.parquet").create() as stream:
                pq.write_table(table, stream)
        if selection:
            state = state_bytes(traced.queries, traced.regions, selection, runner.skipped)
            folder.file(STATE_FILE).write_bytes(state)
        folder.add_report(summary, page)
        asked = {"options": options, "subset": subset, "queries": audited.labels}
        provenance = selection.provenance if selection else {}
        folder.finish("audit", provenance | asked | {"summary": summary})
    return AuditResult(summary, *tables, page=page)


def estimate_audit(
    queries: ImagesLike,
    *,
    corpus: PathLike | None = None,
    target: EstimateOptions = EstimateOptions(),
    options: AuditOptions = AuditOptions(),
    subset: Subset = Subset(),
    engine: EngineLike = None,
) -> Estimate:
    """Predict what `audit` would take with the same arguments, or at another size.

    >>> patchspark.estimate_audit("cat.jpg", corpus="corpus", for_images=10**6).images
    1000000
    """
    if corpus is None:
        raise InputError("an estimate is for a pass over a corpus: give --corpus")
    audited, selection = QuerySet(queries), select(corpus, subset)
    with start_runner(engine, selection.corpus) as runner:
        _, block = next(blocks_of(audited.read(selection.corpus, options.region)))
        fold = prepared(runner, block, options, Traced())
        blocks = math.ceil((len(audited.labels) - len(audited.failures.listed)) / len(block))
        return estimate_job(
            runner,
            lambda timed, sample: timed.fold(fold, sample, "Sampling"),
            selection,
            target,
            repeats=blocks,
        )


def _summary(
    traced: Traced, findings: list[Region], labels: list[str], selection: Selection | None
) -> dict[str, Any]:
    untextured, notices = [labels[number] for number in traced.untextured], []
    if untextured:
        notices.append(
            f"Too flat or too small to trace, so not known to be clean: {len(untextured):,} of the"
            f" query images ({some_names(untextured)})."
        )
    is_itself = any(query.is_in_corpus for query in traced.queries.values())
    if selection and is_itself and (twins := len(selection.names()) - len(selection)):
        notices.append(
            "Files with the same bytes are one image, and no finding. Such extra files, which"
            f" `patchspark dedup` lists: {twins:,}."
        )
    for notice in notices:
        logger.warning(notice)
    return {
        "findings": len(findings),
        "common": len(traced.regions) - len(findings),
        "clones": sum(region.source == OWN_IMAGE for region in findings),
        "query_images": len(traced.queries),
        "images_affected": len({region.query for region in findings}),
        "images_identical": sum(region.identical for region in findings),
        "images_untextured": len(untextured),
        "untextured": untextured,
        "sources": len({region.source for region in findings} - {OWN_IMAGE}),
        "images_searched": len(selection) if selection else 0,
        "corpus_version": selection.version if selection else None,
        "notices": notices,
    }
