"""Runs a batch of jobs on an engine, and keeps each result so that a killed run can carry on."""

import gzip
import hashlib
import json
import logging
import operator
import zlib
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import asdict, replace

import patchspark
from patchspark.core.restore.jobs import Done, Job, Worker
from patchspark.core.restore.previews import Preview
from patchspark.core.restore.results import RestoredImage
from patchspark.core.restore.scores import Score
from patchspark.engines.base import Engine
from patchspark.engines.threads import ThreadsEngine
from patchspark.progress import Advance, track
from patchspark.storage.output import Output

logger = logging.getLogger(__name__)

_LARGE_PIXELS = 2_000_000  # of a result that is worth all the cores of one machine
_PART_PIXELS = 2_000_000  # of the results of one Spark task, which costs about a second to start


class KeptResults:
    """Finished results in the output's work folder: a PNG and a record of it for each."""

    def __init__(self, folder: Output, worker: Worker, jobs: list[Job]) -> None:
        settings = {"restorer": worker.restorer, "prior": worker.prior.checksum}
        self._place = folder.checkpoints(settings | {"patchspark": patchspark.__version__})
        self._folder, self._earlier = folder, set(self._place.names())
        self._keys = {job.number: job.key() for job in jobs}

    def put(self, done: Done) -> Done:
        key, done, png = self._keys[done.number], replace(done, png=None), done.png
        assert png
        (self._place / f"{key}.png").write_bytes(png)
        record = asdict(done) | {"png": hashlib.sha256(png).hexdigest()}
        (self._place / f"{key}.json.gz").write_bytes(gzip.compress(json.dumps(record).encode(), 1))
        return done

    def get(self, job: Job) -> Done | None:
        """What an earlier attempt left, unless it fails its checksum or gzip's."""
        key = self._keys[job.number]
        if f"{key}.json.gz" not in self._earlier:
            return None
        with suppress(OSError, EOFError, ValueError, zlib.error):
            record = json.loads(gzip.decompress((self._place / f"{key}.json.gz").read_bytes()))
            if (
                hashlib.sha256((self._place / f"{key}.png").read_bytes()).hexdigest()
                == record["png"]
            ):
                fields, shown = record["image"], record["preview"]
                fields |= {
                    name: Score(**v) for name in ("score", "baseline") if (v := fields[name])
                }
                return Done(job.number, RestoredImage(**fields), shown and Preview(**shown))
        return None

    def stage(self, job: Job) -> None:
        """Hand a result to the output, to be published."""
        (self._place / f"{self._keys[job.number]}.png").move_to(self._folder.file(job.name))


def run_batch(
    engine: Engine, worker: Worker, jobs: list[Job], kept: KeptResults | None, cores: int
) -> tuple[list[Done], int]:
    """Each job's result, and how many of them an earlier attempt had finished."""
    finished = {job.number: done for job in jobs if kept and (done := kept.get(job))}
    if resumed := len(finished):
        logger.info(f"Resuming from a checkpoint: {resumed:,} images are restored.")
    pending = [job for job in jobs if job.number not in finished]
    with track("Restoring", sum(job.pixels for job in pending) / 1e6, "MP") as advance:
        for done in _results(engine, worker, pending, cores, advance):
            finished[done.number] = kept.put(done) if kept else done
    return [finished[job.number] for job in jobs], resumed


def _results(
    engine: Engine, worker: Worker, jobs: list[Job], cores: int, advance: Advance
) -> Iterator[Done]:
    """Each image gets a worker. On one machine a large one gets all `cores`, for its tiles."""
    growth, is_local = (worker.restorer.factor or 1) ** 2, isinstance(engine, ThreadsEngine)
    shared = jobs
    if is_local:
        cores = engine.workers
        shared = [job for job in jobs if job.pixels * growth <= _LARGE_PIXELS]
    if len(shared) < (cores if is_local else 2):
        shared = []
    fair_share = sum(job.pixels for job in shared) / engine.workers
    parts = _parts(shared, 0 if is_local else min(_PART_PIXELS / growth, fair_share))
    batches = (
        [[job.loaded() for job in part] for part in parts[start : start + engine.workers]]
        for start in range(0, len(parts), engine.workers)
    )
    if parts:
        with closing(engine.reduce_batches(worker, batches, operator.add, advance)) as results:
            for batch in results:
                yield from batch
    for job in sorted(set(jobs).difference(shared), key=lambda job: job.number):
        yield from replace(worker, cores=cores)([job.loaded()], advance)


def _parts(jobs: list[Job], pixels: float) -> list[list[Job]]:
    """Runs of jobs that each end on reaching this many pixels."""
    parts: list[list[Job]] = []
    room = 0.0
    for job in jobs:
        if room <= 0:
            parts.append([])
            room = pixels
        parts[-1].append(job)
        room -= job.pixels
    return parts
