"""Adds images to a corpus."""

import logging
import shlex
import time
import uuid
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import pyarrow as pa

from patchspark.corpus.cleanup import tidy
from patchspark.corpus.commit import create_corpus, find_corpus
from patchspark.corpus.ingestion.amend import amend
from patchspark.corpus.ingestion.recall import recall, split_repeats
from patchspark.corpus.ingestion.rounds import Rounds
from patchspark.corpus.ingestion.schedule import Schedule
from patchspark.corpus.ingestion.tally import COUNTS, IngestTally
from patchspark.corpus.ingestion.url_names import under_stored_names
from patchspark.corpus.schema import FAILURES_FOLDER
from patchspark.corpus.snapshot import Snapshot
from patchspark.corpus.sources.archives import ListArchives
from patchspark.corpus.sources.in_memory import sort_sources
from patchspark.corpus.sources.items import Item, Listing
from patchspark.corpus.sources.patterns import chosen, split_excluded
from patchspark.corpus.sources.staging import staged
from patchspark.corpus.sources.survey import Survey, survey_sources
from patchspark.corpus.writer import naming_write_failure
from patchspark.engines.base import Engine
from patchspark.engines.start import EngineLike, start_engine
from patchspark.errors import PatchsparkError
from patchspark.options.ingest import IngestOptions
from patchspark.progress import track
from patchspark.result import Result
from patchspark.storage.location import Location, PathLike
from patchspark.storage.tables import csv_bytes

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class IngestResult(Result):
    failures: list[tuple[str, str]]
    """Each name that failed, with the reason."""


class IngestFailedError(PatchsparkError):
    """No image went in, or too many failed. What did go in stays, and is told in `result`."""

    def __init__(self, reason: str, result: IngestResult) -> None:
        super().__init__(reason)
        self.result = result


def ingest(
    sources: Any,
    *,
    corpus: PathLike,
    options: IngestOptions = IngestOptions(),
    engine: EngineLike = None,
) -> IngestResult:
    """Add the images in `sources` to the corpus, which is made if it is not there.

    The run commits as it goes, and the same call again reads only what is new, changed or failed.

    `sources` is one of these, or a list of them: the path of a folder, an image, a tar or zip
    file, a Parquet file or a list of URLs; an Arrow, pandas or Spark table with a column of images
    or URLs; a NumPy array, a PIL image, or an image file's bytes.

    >>> patchspark.ingest(["photos", "cat.jpg"], corpus="new-corpus").summary["added"]
    7
    """
    started = time.monotonic()
    location = Location.of(corpus)
    existing = find_corpus(location)
    paths, frames = sort_sources(sources)
    survey = survey_sources(paths, location, options, frames)
    tally = IngestTally()
    with ExitStack() as stack:

        @cache
        def running() -> Engine:
            """Started on first need: a rerun that finds nothing new has none."""
            choice = engine or next(filter(None, (frame.session for frame in frames)), None)
            return stack.enter_context(start_engine(choice, *survey.read_by_tasks, location))

        if existing is None or frames:
            running()
        stored = existing or create_corpus(location)
        for frame, column in survey.frames:
            with naming_write_failure(location):
                survey.archives += stack.enter_context(staged(frame, column, location))
        listing = _listing(survey, options, running)
        tally.counts += listing.left_out
        items, repeats = split_repeats(under_stored_names(stored, listing.items))
        wanted, settled = recall(stored, items, options)
        tally.counts += settled
        if len(wanted):
            stored = _take_in(running(), stored, wanted, options, tally)
    if tally.counts["duplicates"]:
        stored, tally.counts["amended"] = amend(stored, items)
    stored = tidy(stored)
    if len(repeats):
        tally.counts["duplicates"] += recall(stored, repeats, options)[1]["duplicates"]
    result = IngestResult(_summary(stored, tally, time.monotonic() - started), tally.failures)
    _log_notices(result.summary)
    if reason := _shortfall(tally, options, result.summary["failures"]):
        raise IngestFailedError(reason, result)
    return result


def _listing(survey: Survey, options: IngestOptions, running: Callable[[], Engine]) -> Listing:
    closed, opened = split_excluded(survey.archives, options)
    members = _list_archives(running(), opened, options) if opened else []
    return chosen(Listing.join([survey.listing, closed, *members]), options)


def _list_archives(engine: Engine, archives: list[Item], options: IngestOptions) -> list[Listing]:
    step = -(-len(archives) // (4 * engine.workers))
    parts = [archives[start : start + step] for start in range(0, len(archives), step)]
    with track("Listing", len(archives), "archives") as advance:
        return engine.map(ListArchives(options.licence, options.image_column), parts, advance)


def _take_in(
    engine: Engine, corpus: Snapshot, items: pa.Table, options: IngestOptions, tally: IngestTally
) -> Snapshot:
    with track("Ingesting", len(items), "files") as advance:
        run = partial(engine.map, advance=advance)
        rounds = Rounds(corpus, options, tally, run, partial(run, advance=lambda amount: None))
        return rounds.take_in(Schedule(items, engine.workers, options.per_host))


def _summary(corpus: Snapshot, tally: IngestTally, seconds: float) -> dict[str, Any]:
    failures = None
    if tally.failures:
        name = f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{uuid.uuid4().hex[:6]}.csv"
        failures = corpus.location / FAILURES_FOLDER / name
        rows = [{"source": source, "reason": reason} for source, reason in tally.failures]
        failures.write_bytes(csv_bytes(rows))
    return {
        **{name: tally.counts[name] for name in COUNTS},
        "failures": failures and str(failures),
        "changed_names": tally.changed,
        "repeats": tally.repeats(),
        "corpus": str(corpus.location),
        "version": corpus.version,
        "seconds": round(seconds, 3),
    }


def _log_notices(summary: dict[str, Any]) -> None:
    if count := summary["changed"]:
        logger.warning(
            "Changed since the last ingest: %s%s. The corpus keeps both the old and the new image.",
            summary["changed_names"][0],
            f" and {count - 1:,} more" if count > 1 else "",
        )
    for repeat in summary["repeats"][:3]:
        logger.warning(
            "%(urls)d URLs, such as %(example)s, gave the same image, which is stored once."
            " If it is a placeholder: patchspark remove --corpus %(corpus)s --id %(image_id).16s",
            repeat | {"corpus": shlex.quote(summary["corpus"])},
        )


def _shortfall(tally: IngestTally, options: IngestOptions, failures: str | None) -> str | None:
    counts, limit = tally.counts, options.max_failed
    example = " (such as {}: {}); all are listed in ".format(*tally.failures[0]) if failures else ""
    if not counts["added"] + counts["duplicates"]:
        if failures:
            return f"no image went in: {counts['failed']:,} failed{example}{failures}"
        if counts["removed"]:
            return "no image went in: these were removed earlier; --readd-removed brings them back"
        if counts["filtered"]:
            return "no image went in: the filters leave out every one"
        return "no image went in: the sources hold none"
    if counts["new_failures"] > (limit if limit > 1 else limit * counts["new"]):
        return (
            f"{counts['new_failures']:,} of {counts['new']:,} new items failed, more than"
            f" --max-failed {limit:g} allows{example}{failures}"
        )
    return None
