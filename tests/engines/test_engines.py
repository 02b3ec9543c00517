import operator
import threading
import time

import pytest

from patchspark import EngineOptions, InputError
from patchspark.engines.start import start_engine


@pytest.fixture
def running(engine):
    with start_engine(engine) as started:
        yield started


def ignore(amount):
    pass


def test_map_keeps_the_order_and_reports_progress(running):
    def square(part, advance):
        advance(part)
        return part * part

    amounts = []
    assert running.map(square, [3, 1, 2], amounts.append) == [9, 1, 4]
    assert sum(amounts) == 6


@pytest.mark.parametrize("parts", [1, 3, 40])
def test_reduce_takes_every_part_once(running, parts):
    merged = running.reduce(lambda part, advance: [part], range(parts), operator.add, ignore)
    assert sorted(merged) == list(range(parts))


def test_batches_are_drawn_one_ahead_and_reduced_in_order(running):
    drawn = []

    def batches():
        for first in range(0, 8, 2):
            drawn.append(first)
            yield [first, first + 1]

    results = running.reduce_batches(lambda part, advance: part, batches(), operator.add, ignore)
    assert [(result, len(drawn)) for result in results] == [(1, 2), (5, 3), (9, 4), (13, 4)]


def test_a_tasks_error_keeps_its_kind_and_stops_the_other_batch(running, tmp_path):
    def task(part, advance):
        if part == "bad":
            raise InputError('no such "thing" [really]')
        for _ in range(1200):
            time.sleep(0.05)
            advance(0)
        (tmp_path / "finished").touch()

    with pytest.raises(InputError, match=r'^no such "thing" \[really\]$'):
        list(running.reduce_batches(task, [["bad"], ["endless"]], operator.add, ignore))
    assert not (tmp_path / "finished").exists()
    assert running.map(lambda part, advance: part, [1, 2], ignore) == [1, 2]


def test_a_tasks_failure_to_read_keeps_its_kind(running, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"^[^\n]*absent'$"):
        running.map(lambda file, advance: file.read_bytes(), [tmp_path / "absent"], ignore)


def test_a_shuffle_brings_the_values_of_a_key_together(running):
    def by_last_digit(parts):
        return ((number % 10, number) for part in parts for number in part)

    parts = (range(first, first + 25) for first in range(0, 100, 25))
    steps = [by_last_digit, lambda numbers: [(0, sorted(numbers))]]
    assert sorted(running.shuffle(parts, steps, 10)) == [[*range(n, 100, 10)] for n in range(10)]
    assert running.shuffle([], steps, 10) == []


def test_jobs_stay_in_the_callers_group(spark):
    spark.sparkContext.setJobGroup("mine", "A caller's jobs")
    with start_engine(spark) as running:
        running.map(lambda part, advance: part, [1], ignore)
    assert len(spark.sparkContext.statusTracker().getJobIdsForGroup("mine")) == 1


def test_one_worker_stays_on_the_calling_thread():
    with start_engine(EngineOptions(engine="threads", workers=1)) as running:
        batches = running.reduce_batches(lambda *_: threading.get_ident(), [[1], [2]], max, ignore)
        assert set(batches) == {threading.get_ident()}


def test_a_callers_session_is_left_running(spark):
    with start_engine(spark), start_engine("spark") as joined:
        assert joined.session is spark
    assert spark.sparkContext.parallelize([1]).count() == 1


def test_spark_connect_is_refused(monkeypatch):
    # The real class cannot be imported without gRPC.
    session = type("SparkSession", (), {"__module__": "pyspark.sql.connect.session"})()
    for choice in (session, EngineOptions(master="sc://127.0.0.1")):
        with pytest.raises(InputError, match="Spark Connect"), start_engine(choice):
            pass
    monkeypatch.setenv("SPARK_REMOTE", "sc://127.0.0.1")
    with pytest.raises(InputError, match="Spark Connect"), start_engine("spark"):
        pass


@pytest.mark.parametrize("master", ["127.0.0.1:7077", "local[0]", "locale"])
def test_a_mistyped_master_is_refused(master):
    options = EngineOptions(master=master)
    with pytest.raises(InputError, match="not a Spark master"), start_engine(options):
        pass
