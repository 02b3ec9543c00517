"""Random histories of our verbs, delta-rs's, kills and rolled-back logs.

After every step: no acknowledged photo is destroyed unless it was removed, no removed photo is
back, and a Delta reader works. `python -m tests.corpus.test_histories 0 2000` runs many more.
"""

import logging
import os
import random
import shutil
import sys
import tempfile
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from deltalake.exceptions import DeltaError

import patchspark
from patchspark.engines.threads import ThreadsEngine
from tests.corpus.stock import clean_up_log, foreign_rows, held, id_of, jpeg, photos, put_back

PHOTOS = 10
SEEDS = {jpeg(seed): seed for seed in range(PHOTOS)}


class Killed(BaseException):
    pass


@contextmanager
def dying_after(changes):
    """From some change to the disk on, all fail, so that no handler can clean up either."""
    left = [changes]

    def mortal(function):
        def change(*arguments):
            left[0] -= 1
            if left[0] < 0:
                raise Killed
            if function.__name__ != "fsync":
                function(*arguments)

        return change

    with pytest.MonkeyPatch.context() as patch, suppress(Killed):
        for name in ("fsync", "link", "remove", "replace"):
            patch.setattr(os, name, mortal(getattr(os, name)))
        yield


class History:
    def __init__(self, folder, seed):
        self.folder, self.corpus, self.random = folder, folder / "corpus", random.Random(seed)
        self.where = {"corpus": self.corpus, "engine": ThreadsEngine(1)}
        self.acknowledged, self.removed = set(), set()
        self.smuggled = set()
        """Removed photos that another writer has put back, or that a killed run has not erased."""
        self.perhaps_removed, self.backups, self.steps = set(), [], []
        self.ingest(mortal=False)
        self.table = self.in_table()

    def some(self, most=3):
        return self.random.sample(range(PHOTOS), self.random.randint(1, most))

    def lifetime(self, mortal=True):
        is_killed = mortal and self.random.random() < 0.3
        self.steps += ["kill armed"] * is_killed
        return dying_after(self.random.randrange(14) if is_killed else 10**6)

    def in_table(self):
        files = DeltaTable(self.corpus).file_uris()
        return set().union(*map(self.in_file, files))

    def in_file(self, file):
        rows = pq.ParquetFile(file, pre_buffer=False).read(["content"], use_threads=False)
        return set(map(SEEDS.__getitem__, rows["content"].to_pylist()))

    def on_disk(self):
        found = set()
        for file in self.corpus.glob("*.parquet"):
            with suppress(pa.ArrowInvalid):
                found |= self.in_file(file)
        return found

    def ingest(self, mortal=True):
        seeds = set(self.some(5))
        source = photos(self.folder / f"in{len(self.steps)}", seeds)
        with self.lifetime(mortal):
            with suppress(patchspark.IngestFailedError):  # All of them were removed.
                patchspark.ingest(source, **self.where)
            self.acknowledged |= seeds - self.removed - self.perhaps_removed
            assert seeds - self.removed - self.perhaps_removed <= set(held(self.corpus))

    def remove(self):
        if not (present := held(self.corpus)):
            return
        seed = self.random.choice(present)
        self.acknowledged.discard(seed)
        self.perhaps_removed.add(seed)
        with self.lifetime():
            purge = self.random.random() < 0.2
            patchspark.remove(ids=id_of(jpeg(seed)), purge=purge, **self.where)
            self.removed.add(seed)
            self.smuggled.clear()

    def compact(self):
        with self.lifetime():
            patchspark.compact(**self.where)
            self.smuggled.clear()

    def repair(self):
        before = self.on_disk()
        with self.lifetime():
            patchspark.repair(**self.where)
        assert before <= self.on_disk()

    def adopt(self):
        with self.lifetime():
            patchspark.repair(adopt=True, **self.where)

    def append(self):
        seeds = self.some()
        write_deltalake(self.corpus, foreign_rows(seeds), mode="append")
        self.acknowledged |= set(seeds) - self.removed - self.perhaps_removed
        self.smuggled |= set(seeds)

    def delete(self):
        DeltaTable(self.corpus).delete(f"image_id = '{id_of(jpeg(self.some(1)[0]))}'")

    def restore(self):
        table = DeltaTable(self.corpus)
        with suppress(DeltaError):  # It refuses a version whose files have gone.
            table.restore(self.random.randrange(table.version()))
        self.smuggled |= self.in_table()

    def optimize(self):
        DeltaTable(self.corpus).optimize.compact()

    def checkpoint(self):
        DeltaTable(self.corpus).create_checkpoint()

    def cleanup(self):
        clean_up_log(self.corpus)

    def vacuum(self):
        settings = {"enforce_retention_duration": False, "dry_run": False}
        DeltaTable(self.corpus).vacuum(0, full=self.random.random() < 0.5, **settings)
        self.acknowledged &= self.on_disk()  # What it destroys, we have not.

    def roll_back(self):
        """Some of our verbs run before the repair that the user then needs."""
        put_back(self.random.choice(self.backups), self.corpus)
        for verb in self.random.sample([self.ingest, self.remove, self.compact], 2):
            with suppress(patchspark.DamagedCorpusError):
                verb()
            assert self.acknowledged <= self.on_disk()
        patchspark.repair(**self.where)
        self.smuggled |= self.in_table()

    def step(self):
        self.backups.append(self.folder / f"log{len(self.steps)}")
        shutil.copytree(self.corpus / "_delta_log", self.backups[-1])
        ours = ["ingest"] * 4 + ["remove"] * 3 + ["compact", "compact", "repair", "adopt"]
        theirs = ["append", "delete", "restore", "optimize", "checkpoint", "cleanup", "vacuum"]
        name = self.random.choice([*ours, *theirs, "roll_back", "roll_back"])
        self.steps.append(name)
        before = self.table
        getattr(self, name)()

        table, visible = self.in_table(), set(held(self.corpus))
        self.table = table
        assert self.acknowledged <= table or self.acknowledged <= self.on_disk(), "a photo is lost"
        assert not self.removed & visible, "a removed photo is back"
        assert self.removed & table <= self.smuggled, "a Delta reader sees a removed photo"
        assert table - self.removed - self.perhaps_removed <= visible <= table
        if name in ours:
            assert before - self.removed - self.perhaps_removed <= table


def live(folder, seed, patch):
    patch.setattr("patchspark.corpus.files.has_exited", lambda host, process: seed % 4 > 0)
    patch.setattr("patchspark.corpus.commit.CHECKPOINT_INTERVAL", 4)
    history = History(folder, seed)
    try:
        for _ in range(history.random.randint(4, 14)):
            history.step()
        read = DeltaTable(history.corpus).to_pyarrow_dataset().to_table(columns=["content"])
        assert set(map(SEEDS.get, read["content"].to_pylist())) == history.table
    except Exception as error:
        error.add_note(f"Seed {seed}: {history.steps}")
        raise
    return history.steps


@pytest.mark.parametrize("seed", range(16))
def test_no_history_loses_a_photo_revives_one_or_breaks_a_reader(tmp_path, monkeypatch, seed):
    live(tmp_path, seed, monkeypatch)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    done = Counter()
    for number in range(*map(int, sys.argv[1:])):
        with tempfile.TemporaryDirectory() as root, pytest.MonkeyPatch.context() as patcher:
            done.update(["histories", *live(Path(root), number, patcher)])
        if number % 50 == 49:
            print(dict(done), flush=True)
