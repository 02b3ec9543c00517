"""Whatever interrupts or races an ingest, a rerun leaves each photo stored exactly once."""

import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest

import patchspark
from patchspark.corpus.snapshot import Snapshot
from patchspark.engines.threads import ThreadsEngine
from patchspark.storage.location import Location
from tests.corpus.stock import THREADS, assert_holds_once, counts, ingest, jpeg, photos, rows, write

# Forks a run for each line of input, and kills it just before its n-th change to the disk.
_KILLER = """
import os, signal, sys
import pyarrow, patchspark
from patchspark.corpus.ingestion import schedule
from patchspark.workflows import compact, ingest, remove

schedule.FIRST_BATCH_BYTES = 1
pyarrow.array([])  # Its slow first call is made once, not in every fork.

def counted(function):
    def step(*arguments, **settings):
        global steps
        steps -= 1
        if steps < 0:
            os.kill(os.getpid(), signal.SIGKILL)
        return function(*arguments, **settings)
    return step

os.fsync, os.link, os.remove = map(counted, (os.fsync, os.link, os.remove))
for line in sys.stdin:
    steps, call = line.split(" ", 1)
    steps, engine = int(steps), patchspark.EngineOptions(engine="threads", workers=1)
    if not (child := os.fork()):
        eval(call)
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
"""


@pytest.fixture(scope="module")
def killed():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", _KILLER], **pipes) as killer:

        def run(step, verb, **arguments):
            given = "".join(f"{name}={str(value)!r}, " for name, value in arguments.items())
            print(step, f"patchspark.{verb}({given}engine=engine)", file=killer.stdin, flush=True)
            status = int(killer.stdout.readline())
            assert status in (0, -signal.SIGKILL)
            return status != 0

        yield run


class Interrupted(ThreadsEngine):
    """Lets a rival run between the end of the first tasks and their commit."""

    def __init__(self, rival):
        super().__init__(2)
        self.rivals = [rival]

    def map(self, task, parts, advance):
        results = super().map(task, parts, advance)
        while self.rivals:
            self.rivals.pop()()
        return results


def test_an_ingest_killed_at_any_step_resumes(tmp_path, killed):
    folder, kept = photos(tmp_path / "in", range(4)), set()
    for step in count():
        corpus = tmp_path / f"corpus{step}"
        if not killed(step, "ingest", sources=folder, corpus=corpus):
            break
        kept.add(ingest(folder, corpus).summary["unchanged"])
        assert_holds_once(corpus, range(4))
    assert kept == {0, 1, 4}, "each commit should have outlived the later kills"


@pytest.mark.parametrize(
    ("verb", "arguments", "left"),
    [("remove", {"source": "1.jpg"}, [0, 2, 3]), ("compact", {}, range(4))],
)
def test_a_rewrite_killed_at_any_step_resumes(tmp_path, killed, verb, arguments, left):
    folder = photos(tmp_path / "in", range(4))
    for step in count():
        corpus = tmp_path / f"corpus{step}"
        assert not killed(99, "ingest", sources=folder, corpus=corpus)
        if not killed(step, verb, corpus=corpus, **arguments):
            break
        getattr(patchspark, verb)(corpus=corpus, engine=THREADS, **arguments)
        assert_holds_once(corpus, left)
    assert step >= 4


@pytest.mark.parametrize("room", [100, 3000, 20_000])
def test_a_full_disk_is_one_line_and_loses_nothing(tmp_path, corpus, room):
    folder = photos(tmp_path / "in", range(2))
    ingest(folder, corpus)
    photos(folder, range(80))
    command = ["-B", "-m", "patchspark", "ingest", folder, "--corpus", corpus, "--engine=threads"]
    full = subprocess.run(
        ["prlimit", f"--fsize={room}", sys.executable, *command, "--workers=2"],
        capture_output=True,
        text=True,
    )
    assert (full.returncode, full.stderr.count("\n")) == (1, 1), full.stderr
    assert f"cannot write to {corpus}" in full.stderr
    ingest(folder, corpus)
    assert_holds_once(corpus, range(80))


@pytest.mark.parametrize("goes_through", [False, True])
def test_the_log_decides_whether_a_failing_commit_counts(tmp_path, corpus, goes_through):
    ingest(photos(tmp_path / "in", [0]), corpus)
    folder, real = photos(tmp_path / "in", range(3)), Location.write_if_absent

    def failing(*arguments, **settings):
        if goes_through:
            real(*arguments, **settings)
        raise OSError("No space left on device")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Location, "write_if_absent", failing)
        if goes_through:
            assert ingest(folder, corpus).summary["added"] == 2
        else:
            with pytest.raises(patchspark.PatchsparkError, match="cannot write.*No space"):
                ingest(folder, corpus)
    ingest(folder, corpus)
    assert sorted(row["content"] for row in rows(corpus)) == sorted(map(jpeg, range(3)))


def test_retried_tasks_add_nothing_twice_and_their_copies_are_removed_too(tmp_path, corpus):
    class Retrying(ThreadsEngine):
        def map(self, task, parts, advance):
            super().map(task, parts, advance)
            return super().map(task, parts, advance)

    assert counts(ingest(photos(tmp_path / "in", range(6)), corpus, Retrying(2))) == (6, 0, 0, 0)
    patchspark.remove(corpus=corpus, source="0.jpg", engine=THREADS)
    assert_holds_once(corpus, range(1, 6))


def test_the_loser_of_a_race_keeps_only_what_the_winner_lacks(tmp_path, corpus):
    rival = Interrupted(lambda: ingest(photos(tmp_path / "theirs", range(1, 5)), corpus))
    assert counts(ingest(photos(tmp_path / "ours", range(7)), corpus, rival)) == (3, 4, 0, 0)
    assert_holds_once(corpus, range(7))


@pytest.mark.parametrize("order", ["ingest is overtaken", "ingest overtakes"])
@pytest.mark.parametrize(("verb", "arguments"), [("remove", {"source": "1.jpg"}), ("compact", {})])
def test_a_rewrite_may_race_an_ingest(tmp_path, corpus, verb, arguments, order):
    ingest(photos(tmp_path / "old", range(4)), corpus)
    folder = photos(tmp_path / "new", range(8))

    def adding(engine=THREADS):
        ingest(folder, corpus, engine)

    def rewriting(engine=THREADS):
        getattr(patchspark, verb)(corpus=corpus, engine=engine, **arguments)

    outer, inner = (adding, rewriting) if order == "ingest is overtaken" else (rewriting, adding)
    outer(Interrupted(inner))
    assert_holds_once(corpus, [n for n in range(8) if n != 1 or verb == "compact"])


def test_a_removal_does_not_revive_what_a_rival_removed(tmp_path, corpus):
    def removing(name, engine):
        patchspark.remove(corpus=corpus, source=name, engine=engine)

    ingest(photos(tmp_path / "in", range(8)), corpus)
    removing("0.jpg", Interrupted(lambda: removing("1.jpg", THREADS)))
    assert_holds_once(corpus, range(2, 8))


def test_a_crowd_of_writers_agrees(tmp_path, corpus, small_rounds):
    ingest(write(tmp_path / "first", {f"doomed{n}.jpg": jpeg(100 + n) for n in range(3)}), corpus)
    folder = photos(tmp_path / "in", range(60))
    with ThreadPoolExecutor(6) as pool:
        ingests = [pool.submit(ingest, folder, corpus) for _ in range(3)]
        for number in range(3):
            removal = pool.submit(
                patchspark.remove, corpus=corpus, source=f"doomed{number}.jpg", engine=THREADS
            )
            patchspark.compact(corpus=corpus, engine=THREADS)
            assert removal.result().summary["removed"] == 1
    assert sum(run.result().summary["added"] for run in ingests) == 60
    assert len(Snapshot.open(corpus).catalog) == 60
    assert_holds_once(corpus, range(60))
