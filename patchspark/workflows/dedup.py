"""`dedup`: every copy in a collection, and which of each to keep."""

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from patchspark.core.dedup.against import pictures_of
from patchspark.core.dedup.find import find_copies, find_leaks
from patchspark.core.dedup.groups import Group
from patchspark.core.dedup.listing import (
    DROP_FILE,
    GROUPS_FILE,
    Listed,
    drop_list,
    groups_table,
    list_groups,
)
from patchspark.core.dedup.pictures import Pictures
from patchspark.core.dedup.store import (
    DESCRIPTIONS_FILE,
    Descriptions,
    describe_all,
    earlier_descriptions,
)
from patchspark.corpus.selection import Selection
from patchspark.engines.start import EngineLike
from patchspark.options.dedup import DedupOptions
from patchspark.options.estimate import EstimateOptions
from patchspark.options.subset import Subset
from patchspark.reports.dedup import DedupReport
from patchspark.result import Result
from patchspark.scan.estimate import Estimate, estimate_job
from patchspark.scan.runner import Runner, start_runner
from patchspark.storage.location import Location, PathLike
from patchspark.storage.output import claim_output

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
    against: PathLike | Sequence[PathLike] | None = None,
    since: PathLike | None = None,
    options: DedupOptions = DedupOptions(),
    subset: Subset = Subset(),
    engine: EngineLike = None,
) -> DedupResult:
    """Group the images that are copies of one another, and suggest which to keep.

    Nothing is deleted. With `against`, another corpus or folder or a list of them, the result
    lists instead the corpus's images that have a copy there. `since` is the output of an earlier
    run, whose descriptions of the images are used again; the groups are the same.

    >>> result = patchspark.dedup(corpus="corpus", against="photos")
    >>> result.summary["leaked"], result.groups["reason"][1].as_py()
    (6, 'same bytes')
    """
    started = time.time()
    folder = claim_output(output, overwrite)
    earlier = None
    if since is not None and not (folder and folder.is_first_run(since)):
        earlier = earlier_descriptions(Location.of(since))
    pictures = pictures_of(corpus, subset, against)
    shared = [selection.corpus for _, selection in pictures.collections()]
    with start_runner(engine, *shared, output=folder) as runner:
        with describe_all(runner, pictures, earlier) as descriptions:
            groups, checks = _find(runner, pictures, descriptions, options)
            if folder:
                descriptions.save(folder.file(DESCRIPTIONS_FILE))
        listed = list_groups(pictures, groups)
        table, (drop, notices) = groups_table(pictures, listed), drop_list(listed)
        for notice in notices:
            logger.warning(notice)
        summary = _summary(pictures, listed, runner)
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
        asked: dict[str, Any] = {"against": [other.provenance for other in pictures.against]}
        asked |= {"options": options, "subset": subset, "summary": summary}
        folder.finish("dedup", pictures.corpus.provenance | asked)
    return DedupResult(summary, table, drop, page=page)


def estimate_dedup(
    *,
    corpus: PathLike,
    against: PathLike | Sequence[PathLike] | None = None,
    target: EstimateOptions = EstimateOptions(),
    options: DedupOptions = DedupOptions(),
    subset: Subset = Subset(),
    engine: EngineLike = None,
) -> Estimate:
    """Predict what `dedup` would take, or at another size, if few of the images are copies.

    The images of `against` count too, and are taken to be like the corpus's.

    >>> patchspark.estimate_dedup(corpus="corpus", for_images=10**6).images
    1000000
    """
    pictures = pictures_of(corpus, subset, against)
    selection, others = pictures.corpus, len(pictures) - len(pictures.corpus)
    target = replace(target, for_images=(target.for_images or len(selection)) + others)

    def job(runner: Runner, sample: Selection) -> None:
        with describe_all(runner, Pictures(sample), None) as descriptions:
            find_copies(runner.engine, Pictures(sample), descriptions, options.min_cover)

    with start_runner(engine, selection.corpus) as runner:
        return estimate_job(runner, job, selection, target)


def _find(
    runner: Runner, pictures: Pictures, descriptions: Descriptions, options: DedupOptions
) -> tuple[list[Group], int]:
    if pictures.against:
        return find_leaks(runner.engine, pictures, descriptions)
    return find_copies(runner.engine, pictures, descriptions, options.min_cover)


def _summary(pictures: Pictures, listed: list[Listed], runner: Runner) -> dict[str, Any]:
    summary: dict[str, Any] = {"images": len(pictures.corpus), "groups": len(listed)}
    if pictures.against:
        summary["leaked"] = len({row.number for rows in listed for row in rows[1:]})
        summary["images_against"] = len(pictures) - len(pictures.corpus)
    unread = {name for _, each in pictures.collections() for name, _ in each.failures}
    unread.update(runner.summary["undecodable"])
    summary |= runner.summary | {"undecodable": sorted(unread), "failed": len(unread)}
    return summary | {"corpus_version": pictures.corpus.version}
