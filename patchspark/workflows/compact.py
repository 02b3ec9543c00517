"""Checks a corpus, merges its small files, and frees what killed runs left behind."""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from patchspark.corpus.cleanup import tidy
from patchspark.corpus.commit import Run
from patchspark.corpus.erase import erase
from patchspark.corpus.names import amended
from patchspark.corpus.protocol import Effect, check_writable, is_writable
from patchspark.corpus.replace import Replacement, each_file, replace_files, rows_by_file
from patchspark.corpus.runs import runs_within
from patchspark.corpus.scrub import Scrub
from patchspark.corpus.snapshot import Snapshot
from patchspark.corpus.writer import FILE_BYTES
from patchspark.engines.base import Engine
from patchspark.engines.start import EngineLike, start_engine
from patchspark.errors import DamagedCorpusError
from patchspark.progress import track
from patchspark.result import Result
from patchspark.storage.location import PathLike


def compact(*, corpus: PathLike, drop_damaged: bool = False, engine: EngineLike = None) -> Result:
    """Check every image against its id, then merge the small data files.

    Versions that used the merged files can no longer be read. Damage stops the run before anything
    changes, unless `drop_damaged` takes those images out, so that an ingest can add them again.

    >>> result = patchspark.compact(corpus="corpus")
    """
    stored = Snapshot.open(corpus)
    check_writable(stored.location, stored.state, Effect.NONE)
    stored.names()  # Reading the index checks it.
    files_before = len(stored.files)
    with start_engine(engine, stored.location) as running:
        quietly = partial(running.map, advance=lambda amount: None)
        stored, damaged = _check(running, stored, drop_damaged)
        stored = erase(_drop(stored, damaged, quietly), quietly)
        stored = _write_amendments(stored, quietly)
        stored = tidy(_merge(running, stored), thorough=True)
    summary = {
        "images": len(stored.catalog),
        "files_before": files_before,
        "files_after": len(stored.files),
        "dropped": damaged["source"].to_pylist(),
        "version": stored.version,
    }
    return Result(summary)


def _check(engine: Engine, corpus: Snapshot, carry_on: bool) -> tuple[Snapshot, pa.Table]:
    """The version that was checked, and its damaged rows. A file that a rival drops is not."""
    while True:
        sizes = _file_sizes(corpus)
        parts = rows_by_file(corpus.data_rows, _groups(sizes, FILE_BYTES // 4))
        try:
            with track("Checking", sum(sizes.values()) / 1e6, "MB") as advance:
                found = engine.map(Scrub(corpus.location, carry_on), parts, advance)
        except DamagedCorpusError:
            if corpus.files <= corpus.latest().files:
                raise
        else:
            damaged = pa.concat_tables([corpus.data_rows[:0], *found])
            if not len(damaged) or corpus.files <= corpus.latest().files:
                return corpus, damaged
        corpus = corpus.latest()


def _drop(corpus: Snapshot, damaged: pa.Table, run: Run) -> Snapshot:
    while files := sorted(corpus.files.intersection(damaged["file"].to_pylist())):
        replacement = Replacement("repair", Effect.DELETES, [[name] for name in files], damaged)
        corpus = replace_files(corpus, replacement, run) or corpus.latest()
    return corpus


def _write_amendments(corpus: Snapshot, run: Run) -> Snapshot:
    """Metadata that came after its photo is in the index alone, which Delta readers do not see."""
    effect = Effect.ADDS | Effect.DELETES
    while is_writable(corpus.state, effect):
        rows = corpus.data_rows
        current = amended(rows, "source", corpus.names())["metadata"]
        is_stale = pc.not_equal(current, rows["metadata"].fill_null(""))
        if not (files := each_file(rows.filter(is_stale))):
            break
        corpus = replace_files(corpus, Replacement("amend", effect, files), run) or corpus.latest()
    return corpus


def _merge(engine: Engine, corpus: Snapshot) -> Snapshot:
    """A commit for each wave of tasks, so the spare disk space needed is a file per worker."""
    small = {name: size for name, size in _file_sizes(corpus).items() if size < FILE_BYTES / 2}
    groups = [group for group in _groups(small, FILE_BYTES * 0.98) if len(group) > 1]
    total = sum(small[name] for group in groups for name in group)
    with track("Merging", total / 1e6, "MB") as advance:
        run = partial(engine.map, advance=advance)
        while groups:
            wave = Replacement("compact", Effect.NONE, groups[: engine.workers])
            corpus = replace_files(corpus, wave, run) or corpus.latest()
            # What a rival has rewritten meanwhile is left for the next compaction.
            groups = [[name for name in group if name in corpus.files] for group in groups]
            groups = [group for group in groups if len(group) > 1]
    return corpus


def _file_sizes(corpus: Snapshot) -> dict[str, int]:
    files = corpus.data_rows["file"].combine_chunks().dictionary_encode()
    sizes = np.bincount(files.indices.to_numpy(), corpus.data_rows["bytes"].to_numpy())
    return dict(zip(files.dictionary.to_pylist(), map(int, sizes), strict=True))


def _groups(sizes: dict[str, int], limit: float) -> list[list[str]]:
    return list(runs_within(sorted(sizes, key=sizes.__getitem__), sizes.__getitem__, limit))
