"""Runs the rounds of one ingest."""

import time
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from patchspark.corpus.commit import Run
from patchspark.corpus.files import Author
from patchspark.corpus.ingestion.admission import Admitted, admit, taken_ids
from patchspark.corpus.ingestion.intake import Batch, Intake, KnownIds
from patchspark.corpus.ingestion.schedule import Schedule
from patchspark.corpus.ingestion.tally import IngestTally
from patchspark.corpus.removals import Barred
from patchspark.corpus.snapshot import Snapshot
from patchspark.errors import PatchsparkError
from patchspark.options.ingest import IngestOptions


class Rounds:
    """`run` shows progress; `run_quietly` serves the rewrites, which finish no items."""

    def __init__(
        self,
        corpus: Snapshot,
        options: IngestOptions,
        tally: IngestTally,
        run: Run,
        run_quietly: Run,
    ) -> None:
        self._options, self._tally = options, tally
        self._run, self._run_quietly = run, run_quietly
        self._start_from(corpus)

    def take_in(self, schedule: Schedule) -> Snapshot:
        while not schedule.is_finished:
            started = time.monotonic()
            if admitted := self._try_round(schedule.next_round()):
                schedule.finish_round(time.monotonic() - started)
                self._corpus = admitted.corpus
                self._record(admitted.results)
            else:
                self._start_from(self._corpus.latest())
        return self._corpus

    def _start_from(self, corpus: Snapshot) -> None:
        self._corpus = corpus
        self._barred = Barred() if self._options.readd_removed else corpus.barred()
        self._known = KnownIds(taken_ids(corpus, self._options.readd_removed))

    def _try_round(self, batches: Sequence[Batch]) -> Admitted | None:
        """None if a `remove` or a sweep has ended the epoch, and with it the round's files."""
        corpus, options = self._corpus, self._options
        epoch = corpus.manifest.epoch
        task = Intake(corpus.location, Author.here(epoch), self._known, options, self._barred)
        try:
            finished = self._run(task, batches)
            return admit(corpus, batches, finished, self._run_quietly, options.readd_removed)
        except PatchsparkError:
            if corpus.latest().manifest.epoch == epoch:
                raise
            return None

    def _record(self, results: pa.Table) -> None:
        tally, verdicts = self._tally, results["verdict"]
        tally.counts.update(verdicts.to_pylist())
        self._known.add(results["image_id"].filter(pc.equal(verdicts, "added")))

        failed = pc.equal(verdicts, "failed")
        tally.failures += _rows(results.filter(failed), "name", "reason")
        is_new = pc.and_not(pc.not_equal(verdicts, "ignored"), results["failed_before"])
        tally.counts["new"] += len(verdicts.filter(is_new))
        tally.counts["new_failures"] += len(verdicts.filter(pc.and_(is_new, failed)))

        changed = pc.not_equal(results["image_id"], results["earlier_id"])
        for name in results["name"].filter(changed).to_pylist():
            tally.note_changed(name)
        copies = pc.and_(pc.equal(verdicts, "duplicates"), results["file"].is_null())
        for image_id, url in _rows(results.filter(copies), "image_id", "name"):
            tally.note_copy(image_id, url)


def _rows(table: pa.Table, first: str, second: str) -> list[tuple[str, str]]:
    return list(zip(table[first].to_pylist(), table[second].to_pylist(), strict=True))
