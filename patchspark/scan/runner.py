"""Runs every pass over a corpus: in batches, with progress, checkpoints and shared hints."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from patchspark.corpus.reader import ImageRecord, pixel_counts
from patchspark.corpus.selection import Selection
from patchspark.engines.base import Engine, Result
from patchspark.engines.start import EngineLike, start_engine
from patchspark.errors import PatchsparkError
from patchspark.progress import Advance, duration, some_names, track
from patchspark.scan.checkpoint import Checkpoints, PassFile, Saved
from patchspark.scan.fold import Accumulator, Collect, Fold, Part, fold_part, merge_parts
from patchspark.scan.pacing import Lap, Pacer, steady_rate
from patchspark.storage.location import Location
from patchspark.storage.output import Output

logger = logging.getLogger(__name__)

_LONG_SECONDS = 10


@dataclass
class Pass:
    """The account of one fold."""

    weight: float
    """For an estimate: how many passes over the whole selection it stands for."""
    started: float = field(default_factory=time.time)
    ended: float = 0.0
    resumed_images: int = 0
    laps: list[Lap] = field(default_factory=list)


@dataclass
class _Job:
    """One or more passes behind one progress bar."""

    advance: Advance
    megapixels_left: float
    laps: list[Lap] = field(default_factory=list)


class Runner:
    """The passes of one verb. With an `output`, long ones resume there after a failure."""

    def __init__(
        self, engine: Engine, output: Output | None = None, started: float | None = None
    ) -> None:
        self.engine, self.started = engine, started or time.time()
        self.passes: list[Pass] = []
        self.skipped: dict[str, str] = {}
        """The source of each image that could not be decoded, by its id."""
        self._unread: set[str] = set()
        self._checkpoints = Checkpoints(output.checkpoints({"scans": True}) if output else None)
        self._job: _Job | None = None
        self._has_forecast = False

    @contextmanager
    def job(self, label: str, megapixels: float) -> Iterator[None]:
        """Show the block's unlabelled folds as one, so that the time left covers them all."""
        outer = self._job
        with track(label, megapixels, "MP") as advance:
            self._job = _Job(advance, megapixels)
            try:
                yield
            finally:
                self._job = outer

    def fold(
        self,
        fold: Fold[Accumulator],
        selection: Selection,
        label: str | None = None,
        *,
        numbers: np.ndarray | None = None,
    ) -> Accumulator:
        """Fold the selected images, or those of them with the given `numbers`."""
        account = Pass(weight=float(numbers is None))
        pending = np.zeros(len(selection), bool)
        pending[slice(None) if numbers is None else numbers] = True
        checkpoint = PassFile(self._checkpoints, fold, selection, numbers)
        total, done = None, np.zeros_like(pending)
        if saved := checkpoint.load():
            total, done, pending = saved.total, pending & ~saved.pending, saved.pending
            account.resumed_images = int(done.sum())
            if not self.resumed_images:
                logger.info(f"Resuming from a checkpoint: {done.sum():,} images are done.")

        def batches() -> Iterator[list[Part]]:
            for partitions in pacer.batches():
                hint = None if total is None else fold.hint(total)
                yield [Part(partition, hint) for partition in partitions]

        with ExitStack() as stack:
            sizes = pixel_counts(selection.catalog) / 1e6
            if label or not self._job:
                work = float(sizes[pending | done].sum())
                stack.enter_context(self.job(label or "Reading", work))
            job = self._job
            assert job
            job.advance(-(spared := float(sizes[done].sum())))
            job.megapixels_left -= spared
            fold.expect(job.megapixels_left * 1e6, self.engine)
            pacer = Pacer(self.engine, selection, np.flatnonzero(pending), fold.seconds_per_pixel())
            task, merge = partial(fold_part, fold), partial(merge_parts, fold.merge)
            results = self.engine.reduce_batches(task, batches(), merge, job.advance)
            for batch in stack.enter_context(closing(results)) if pending.any() else ():
                total = batch.accumulator if total is None else fold.merge(total, batch.accumulator)
                pending[pacer.finish_batch(batch.core_seconds)] = False
                pending[batch.skipped] = True  # So that a resumed run names them too.
                checkpoint.save(Saved(total, pending), is_last=pacer.is_done)
                self._forecast(job, pacer.laps[-1])
        self._note_skipped(selection, np.flatnonzero(pending))
        account.laps, account.ended = pacer.laps, time.time()
        self.passes.append(account)
        return fold.finish(fold.start(None)) if total is None else total

    def map(
        self,
        function: Callable[[ImageRecord], Result],
        selection: Selection,
        label: str | None = None,
        *,
        numbers: np.ndarray | None = None,
    ) -> dict[int, Result]:
        """A small result for each image that can be decoded, by image number."""
        return self.fold(Collect(function), selection, label, numbers=numbers)

    @property
    def resumed_images(self) -> int:
        """The most images that a checkpoint spared one pass."""
        return max((account.resumed_images for account in self.passes), default=0)

    @property
    def summary(self) -> dict[str, Any]:
        """For a verb's own summary."""
        return {"images_resumed": self.resumed_images, "undecodable": sorted(self._unread)}

    def _forecast(self, job: _Job, lap: Lap) -> None:
        job.laps.append(lap)
        job.megapixels_left -= lap.pixels / 1e6
        workers, timed = self.engine.workers, job.laps[1:]
        if self._has_forecast or sum(lap.core_seconds for lap in timed) < workers / 2:
            return
        left = job.megapixels_left * 1e6 * steady_rate(job.laps) / workers
        if left > _LONG_SECONDS:
            logger.info("Expected time: about %s more, at the present rate.", duration(left))
            self._has_forecast = True

    def _note_skipped(self, selection: Selection, numbers: np.ndarray) -> None:
        self._unread.update(name for name, _ in selection.failures)
        if not len(numbers):
            return
        rows = selection.take(numbers).catalog.select(["image_id", "source"]).to_pydict()
        sources = dict(zip(*rows.values(), strict=True))
        if len(numbers) == len(selection):
            raise PatchsparkError(f"no image can be decoded: {some_names(sources.values())}")
        if new := [source for key, source in sources.items() if key not in self.skipped]:
            logger.warning(f"Skipped, as they cannot be decoded: {some_names(new)}")
        self.skipped |= sources
        self._unread.update(sources.values())


@contextmanager
def start_runner(
    engine: EngineLike, *shared: Location, output: Output | None = None
) -> Iterator[Runner]:
    """A runner for the block. `shared` are the places that its tasks will read or write."""
    started = time.time()
    with start_engine(engine, *shared) as running:
        yield Runner(running, output, started)


def megapixels(selection: Selection, chosen: np.ndarray | slice = slice(None)) -> float:
    """The size of a pass over the selection, or over the images that `chosen` indexes."""
    return float(pixel_counts(selection.catalog)[chosen].sum()) / 1e6
