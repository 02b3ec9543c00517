"""`dedup`: every copy in a collection, and which of each to keep."""

import logging
import time
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from patchspark.core.dedup.find import find_copies, find_leaks
from patchspark.core.dedup.listing import (
    DROP_FILE,
    GROUPS_FILE,
    Listed,
    drop_list,
    groups_table,
    list_groups,
)
from patchspark.core.dedup.pictures import Pictures
from patchspark.core.dedup.store import DESCRIPTIONS_FILE, describe_all, earlier_descriptions
from patchspark.corpus.selection import Selection
from patchspark.corpus.table import select
from patchspark.engines.start import EngineLike
from patchspark.errors import InputError
from patchspark.options.dedup import DedupOptions
from patchspark.options.estimate import EstimateOptions
from patchspark.options.subset import Subset
from patchspark.reports.dedup import DedupReport
from patchspark.result import Result
from patchspark.scan.estimate import Estimate, estimate_job
from patchspark.scan.runner import Runner, start_runner
from patchspark.storage.location import Location, PathLike
from patchspark.storage.output import RUN_FILE, Output, claim_output

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class DedupResult(Result):
    """The groups of copies, and the names that may be deleted."""

    groups: pa.Table = field(repr=False)
    """A row for each name of each image that has a copy: the table in `groups.parquet`."""
    drop: list[str] = field(repr=False)
    """The lines of `drop.txt`."""


def dedup(
    *,
    corpus: PathLike,
    output: PathLike | None = None,
    overwrite: bool = False,
    against: PathLike | None = None,
    since: PathLike | None = None,
    options: DedupOptions = DedupOptions(),
    subset: Subset = Subset(),
    engine: EngineLike = None,
) -> DedupResult:
    """Group the images that are copies of one another, and suggest which to keep.

    Nothing is deleted. With `against`, a second corpus or folder, the result lists instead the
    corpus's images that have a copy there. `since` is the output of an earlier run, whose
    descriptions of the images are used again; the groups are the same.

    >>> result = patchspark.dedup(corpus="corpus", against="photos")
    >>> result.summary["leaked"], result.groups["reason"][1].as_py()
    (6, 'same bytes')
    """
    started = time.time()
    folder = claim_output(output, overwrite)
    earlier = _earlier(since, folder)
    pictures = Pictures(select(corpus, subset), _other_collection(against, corpus))
    shared = [selection.corpus for _, selection in pictures.collections()]
    with start_runner(engine, *shared, output=folder) as runner:
        with describe_all(runner, pictures, earlier) as descriptions:
            if against is None:
                groups, checks = find_copies(
                    runner.engine, pictures, descriptions, options.min_cover
                )
            else:
                groups, checks = find_leaks(runner.engine, pictures, descriptions)
            if folder:
                descriptions.save(folder.file(DESCRIPTIONS_FILE))
        listed = list_groups(pictures, groups)
        table, (drop, notices) = groups_table(pictures, listed), drop_list(listed)
        for notice in notices:
            logger.warning(notice)
        summary = _summary(pictures, listed) | runner.summary
        summary |= {"dropped": len(drop), "images_reused": descriptions.reused}
        summary |= {"pairs_checked": checks, "notices": notices}
        summary["seconds"] = {"total": round(time.time() - started, 4)}
        report = DedupReport(pictures, listed, summary)
        if folder:
            report.write(runner, folder)

    @cache
    def page() -> bytes:
        with start_runner("threads") as local:
            return report.first_page(local)

    if folder:
        with folder.file(GROUPS_FILE).create() as stream:
            pq.write_table(table, stream)
        lines = "".join(f"{name}\n" for name in drop)
        folder.file(DROP_FILE).write_bytes(lines.encode(errors="surrogateescape"))
        asked: dict[str, Any] = {"against": pictures.against and pictures.against.provenance}
        asked |= {"options": options, "subset": subset, "summary": summary}
        folder.finish("dedup", pictures.corpus.provenance | asked)
    return DedupResult(summary, table, drop, page=page)


def estimate_dedup(
    *,
    corpus: PathLike,
    target: EstimateOptions = EstimateOptions(),
    options: DedupOptions = DedupOptions(),
    subset: Subset = Subset(),
    engine: EngineLike = None,
) -> Estimate:
    """Predict what `dedup` would take, or at another size, if few of the images are copies.

    >>> patchspark.estimate_dedup(corpus="corpus", for_images=10**6).images
    1000000
    """
    selection = select(corpus, subset)

    def job(runner: Runner, sample: Selection) -> None:
        with describe_all(runner, Pictures(sample), None) as descriptions:
            find_copies(runner.engine, Pictures(sample), descriptions, options.min_cover)

    with start_runner(engine, selection.corpus) as runner:
        return estimate_job(runner, job, selection, target)


def _earlier(since: PathLike | None, output: Output | None) -> Location | None:
    if since is None:
        return None
    folder = Location.of(since)
    # A standing job names its own output, which on the first day holds nothing.
    if output and output.folder == folder and not (folder / RUN_FILE).exists():
        return None
    return earlier_descriptions(folder)


def _other_collection(against: PathLike | None, corpus: PathLike) -> Selection | None:
    if against is None:
        return None
    if Location.of(against).real() == Location.of(corpus).real():
        raise InputError("--against is the corpus itself: leave it out to find the copies within")
    return select(against, Subset())


def _summary(pictures: Pictures, listed: list[Listed]) -> dict[str, Any]:
    failures = [failure for _, each in pictures.collections() for failure in each.failures]
    summary: dict[str, Any] = {"images": len(pictures.corpus), "groups": len(listed)}
    if pictures.against is not None:
        summary["leaked"] = len({row.number for rows in listed for row in rows[1:]})
        summary["images_against"] = len(pictures.against)
    return summary | {"failed": len(failures), "corpus_version": pictures.corpus.version}
