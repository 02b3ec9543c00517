import itertools
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import patchspark
from patchspark import InputError
from patchspark.storage.location import Location
from patchspark.storage.s3 import Bucket
from patchspark.storage.walk import walk
from tests.corpus.conftest import small_rounds  # noqa: F401
from tests.corpus.stock import assert_holds_once, exported, ingest, jpeg, packed, photos, write
from tests.corpus.test_durability import (  # noqa: F401
    test_a_crowd_of_writers_agrees,
    test_a_removal_does_not_revive_what_a_rival_removed,
    test_a_rewrite_may_race_an_ingest,
    test_retried_tasks_add_nothing_twice_and_their_copies_are_removed_too,
    test_the_log_decides_whether_a_failing_commit_counts,
    test_the_loser_of_a_race_keeps_only_what_the_winner_lacks,
)
from tests.storage.test_location import (  # noqa: F401
    test_a_failed_write_leaves_no_file,
    test_a_walk_gives_every_file_in_name_order,
    test_files_are_replaced_read_at_any_offset_and_removed,
    test_only_the_first_of_two_writers_makes_a_file,
)

# Forks a run for each line of input, and kills it just before its n-th change to the store.
KILLER = """
import os, signal, sys
import pyarrow, patchspark
from botocore.endpoint import Endpoint
from patchspark.corpus.ingestion import schedule

schedule.FIRST_BATCH_BYTES, send = 1, Endpoint._send
patchspark.ingest, patchspark.remove, pyarrow.array([])

def counted(self, request):
    global steps
    steps -= request.method in ("PUT", "DELETE")
    if steps < 0:
        os.kill(os.getpid(), signal.SIGKILL)
    return send(self, request)

Endpoint._send = counted
for line in sys.stdin:
    steps, call = line.split(" ", 1)
    steps = int(steps)
    if not (child := os.fork()):
        eval(call)
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
"""


@pytest.fixture
def folder(bucket):
    return Location.of(f"{bucket}/a [1]*%20é+#?")


def test_sources_corpus_queries_and_results_may_all_be_there(folder, tmp_path, engine):
    for base in (folder, Location.of(tmp_path)):
        write(photos(base / "in", range(4)), {"a.zip": packed({"4.jpg": jpeg(4)}, "zip")})
        write(base, {"query.jpg": jpeg(9)})
        assert ingest(base / "in", base / "corpus", engine).summary["added"] == 5
    assert ingest(folder / "in", folder / "corpus").summary["unchanged"] == 5

    def search(base, corpus, **more):
        found = patchspark.search(base / "query.jpg", corpus=base / corpus, k=3, sample=9, **more)
        return found.matches.drop_columns(["query_image", "source"])

    expected, standing = search(Location.of(tmp_path), "corpus"), folder / "found"
    assert search(folder, "corpus", output=standing, engine=engine) == expected
    assert search(folder, "corpus", output=standing, since=standing, overwrite=True) == expected
    assert search(folder, "in", engine=engine) == expected
    assert sorted(standing.names()) == [
        *("matches.parquet", "report.html", "run.json", "searched.parquet")
    ]
    files = exported(folder / "corpus", folder / "out", engine)
    assert sorted(files.values()) == sorted(map(jpeg, range(5)))


@pytest.mark.parametrize("verb", ["ingest", "remove"])
def test_a_run_killed_before_any_request_resumes(bucket, tmp_path, verb):
    folder = str(photos(tmp_path / "in", range(3)))
    arguments = {"sources": folder} if verb == "ingest" else {"source": "2.jpg"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", KILLER], **pipes) as killer:
        for step in itertools.count(3):  # The first three test the store.
            call = arguments | {"corpus": f"{bucket}/{step}", "workers": 1}
            if verb == "remove":
                ingest(folder, call["corpus"])
            print(step, f"patchspark.{verb}(**{call})", file=killer.stdin, flush=True)
            if (status := int(killer.stdout.readline())) == 0:
                break
            assert status == -signal.SIGKILL
            getattr(patchspark, verb)(**call)
            assert_holds_once(call["corpus"], range(3 if verb == "ingest" else 2))
    assert step > 6


def test_of_many_racing_writers_exactly_one_wins(folder):
    with ThreadPoolExecutor(8) as pool:
        tries = [pool.submit((folder / "a").write_if_absent, b"%d" % n) for n in range(8)]
    (winner,) = (n for n, each in enumerate(tries) if not each.exception())
    assert (folder / "a").read_bytes() == b"%d" % winner
    assert {type(each.exception()) for each in tries} == {FileExistsError, type(None)}


def test_a_put_that_is_sent_twice_does_not_lose_to_itself(folder, monkeypatch):
    ask = Bucket._ask

    def repeating(self, request, path, **arguments):
        if request == "put_object" and path.endswith("/a"):
            ask(self, request, path, **arguments)
        return ask(self, request, path, **arguments)

    monkeypatch.setattr(Bucket, "_ask", repeating)
    (folder / "a").write_if_absent(b"once")
    assert (folder / "a").read_bytes() == b"once"


def test_a_store_that_ignores_the_condition_is_refused(bucket, tmp_path, cli, monkeypatch):
    ask = Bucket._ask
    monkeypatch.setattr(Bucket, "_ask", lambda *a, IfNoneMatch=None, **rest: ask(*a, **rest))
    outcome = cli("ingest", photos(tmp_path, [0]), "--corpus", f"{bucket}/corpus")
    assert "does not honour a conditional put" in outcome.refusal
    assert list(walk(Location.of(bucket))) == []


def test_a_large_file_goes_up_and_moves_in_parts(folder):
    content = os.urandom(20 << 20)
    (folder / "a").write_bytes(content)
    (folder / "a").move_to(folder / "b")
    assert [file.read_bytes() == content for file in folder.children()] == [True]


def test_a_listing_is_read_past_its_first_page_and_marks_of_folders_are_no_files(bucket, client):
    keys = [f"in/{number:04}" for number in range(1003)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda key: client.put_object(Bucket=bucket[5:], Key=key), [*keys, "empty/"]))
    assert [file.relative for file in walk(Location.of(bucket))] == keys


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"AWS_SECRET_ACCESS_KEY": "wrong"}, "Forbidden|signature"),
        ({"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}, "there are no keys"),
        ({"AWS_ENDPOINT_URL": "http://127.0.0.1:9", "AWS_MAX_ATTEMPTS": "1"}, "Could not connect"),
    ],
)
def test_a_store_that_cannot_be_read_is_not_taken_for_an_empty_one(
    corpus, monkeypatch, settings, cause
):
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    with pytest.raises((OSError, InputError), match=cause):
        patchspark.info(corpus=corpus)


def test_a_missing_bucket_is_named(cli, tmp_path):
    outcome = cli("ingest", photos(tmp_path, [0]), "--corpus", "s3://no-such-bucket/corpus")
    assert "there is no bucket s3://no-such-bucket" in outcome.refusal
