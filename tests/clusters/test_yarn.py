"""spark-submit on YARN, with conf/spark-yarn.conf and a packed environment.

The jobs are Alice's. The containers run as another user, who may not write to her folders.
"""

import shutil

import pyarrow.parquet as pq
import pytest

from tests.clusters.jobs import PHOTOS, pack, read_summary, read_table, save_photos, succeed
from tests.pictures import photo, save
from tests.services import versions, yarn
from tests.services.airflow import Airflow, connection
from tests.services.hadoop import Hadoop
from tests.services.hdfs import start_hdfs
from tests.services.network import finish, private_network
from tests.services.spark import write_script

pytestmark = pytest.mark.slow

CLIENT = {"spark.submit.deployMode": "client"}
DYNAMIC = {
    "spark.dynamicAllocation.enabled": "true",
    "spark.executor.instances": 0,
    "spark.dynamicAllocation.maxExecutors": 2,
}
STALLING_FEATURE = """
import os, threading
from pathlib import Path

def planes(image):
    if "/data-small/" in os.getcwd() and not Path(STALLED).exists():
        Path(STALLED).touch()
        threading.Event().wait()
    return image
"""


@pytest.fixture(scope="module")
def hadoop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("yarn")
    with private_network(folder) as network:
        hadoop = Hadoop(network)
        start_hdfs(hadoop)
        yield hadoop
    for bulk in [*folder.glob("data-*/nm-local-dir"), folder / "data-datanode"]:
        shutil.rmtree(bulk, ignore_errors=True)


@pytest.fixture(scope="module")
def cluster(hadoop):
    submitter = yarn.start_yarn(hadoop)
    hadoop.network.environment["HADOOP_USER_NAME"] = "alice"
    pack(submitter, "aspect")
    return submitter


@pytest.fixture(scope="module")
def photos(hadoop):
    return save_photos(hadoop.network.folder / "photos")


@pytest.fixture(scope="module")
def corpus(cluster, photos):
    cluster.on_threads("ingest", photos, "--corpus", "hdfs:///corpus")
    return "hdfs:///corpus"


@pytest.fixture(scope="module")
def search(hadoop, corpus):
    query = save(photo(100), hadoop.network.folder / "query.png")
    return ["search", query, "--corpus", corpus, "--sample=200", "-k10"]


@pytest.fixture(scope="module")
def expected(hadoop, cluster, search):
    """The threads engine's matches."""
    cluster.on_threads(*search, "--output", "threads")
    matches = pq.read_table(hadoop.network.folder / "threads" / "matches.parquet")
    assert len(matches) == 2000
    return matches


@pytest.fixture(params=["client", "cluster"])
def mode(request):
    return request.param


@pytest.fixture
def submit(hadoop, cluster, mode):
    def submit(*words, settings=()):
        chosen = (CLIENT if mode == "client" else {}) | dict(settings)
        return succeed(hadoop, cluster.submit(chosen, *words))

    return submit


def test_ingest(cluster, submit, mode, photos):
    corpus = f"hdfs:///ingested-{mode}"
    submit("ingest", photos, "--corpus", corpus)
    again = cluster.on_threads("ingest", photos, "--corpus", corpus)
    assert (again["added"], again["unchanged"]) == (0, PHOTOS)


def test_search_equals_threads(cluster, submit, mode, search, expected):
    submit(*search, "--output", f"hdfs:///matches-{mode}")
    assert read_table(cluster, f"hdfs:///matches-{mode}/matches.parquet") == expected


def test_search_on_spark_3_5_equals_threads(hadoop, cluster, search, expected):
    """From the same archive, which holds no PySpark."""
    (home,) = versions.oldest().glob("lib/*/site-packages/pyspark")
    assert list(home.glob("jars/spark-core_2.12-3.5.*.jar"))
    settings = {"spark.yarn.jars": f"local:{home}/jars/*"}
    words = [*search, "--output", "hdfs:///matches-3.5"]
    succeed(hadoop, cluster.submit(settings, *words, env={"SPARK_HOME": home}))
    assert read_table(cluster, "hdfs:///matches-3.5/matches.parquet") == expected


def test_dedup_equals_threads(cluster, submit, mode, corpus, tmp_path):
    submit("dedup", "--corpus", corpus, "--output", f"hdfs:///copies-{mode}")
    cluster.on_threads("dedup", "--corpus", corpus, "--output", tmp_path)
    groups = read_table(cluster, f"hdfs:///copies-{mode}/groups.parquet")
    assert groups == pq.read_table(tmp_path / "groups.parquet")
    assert {"0.png", "copy.jpg"} <= {n.rpartition("/")[2] for n in groups["source"].to_pylist()}


def test_two_ranks_train_one_model(cluster, submit, mode, corpus):
    """In cluster mode, from no executors at all, under dynamic allocation."""
    words = ["aspect", "train", "--corpus", corpus, "--output", f"hdfs:///model-{mode}"]
    words += ["--preset=resnet18", "--from-scratch", "--ranks=2", "--epochs=1", "--batch-size=4"]
    submit(*words, settings=DYNAMIC if mode == "cluster" else {})
    summary = read_summary(cluster, f"hdfs:///model-{mode}")
    (epoch,) = summary["history"]
    assert epoch["images"] == summary["images"]
    assert len(epoch["weight_digests"]) == 2 and len(set(epoch["weight_digests"])) == 1


@pytest.fixture(scope="module")
def airflow(hadoop):
    return Airflow(hadoop.network)


@pytest.fixture
def night(cluster, corpus, tmp_path):
    """The arguments for a run of the DAG. Only Spark's file names the deploy mode."""

    def night(day, settings):
        (tmp_path / "inbox").mkdir()
        params = {"sources": [tmp_path / "inbox"], "queries": ["hdfs:///absent"], "corpus": corpus}
        defaults = cluster.write_defaults(tmp_path / "spark.conf", settings)
        return day, params, connection("yarn") | {"PATCHSPARK_SPARK_DEFAULTS": defaults}

    return night


def test_a_quiet_night_passes_and_a_failed_job_fails_its_task(hadoop, airflow, night):
    states = airflow.night(*night("2026-03-01", {"spark.executor.instances": 1}))
    assert (states["ingest"], states["standing_job"]) == ("success", "failed"), airflow.log
    assert "absent does not exist" in yarn.container_logs(hadoop)


def test_stopping_a_task_kills_its_application(hadoop, airflow, night, tmp_path):
    started = tmp_path / "started"
    endless = write_script(tmp_path / "python", ["sh", "-c", 'touch "$0"; sleep 1d', started])
    run = airflow.start(*night("2026-03-02", {"spark.pyspark.python": endless}))
    wait_until = hadoop.network.wait_until
    wait_until(lambda: started.exists() and "state: ACCEPTED" in airflow.log, unless_ended=run)
    airflow.stop_task(run)
    finish(run)
    assert "YARN app killed with return code: 0" in airflow.log
    wait_until(lambda: "KILLED" in yarn.final_states(hadoop))


def test_losing_a_node_in_the_middle_of_a_search_changes_nothing(hadoop, cluster, search, tmp_path):
    feature, stalled = tmp_path / "stalling.py", tmp_path / "stalled"
    feature.write_text(STALLING_FEATURE.replace("STALLED", repr(str(stalled))))
    words = [*search, "--feature=stalling:planes", "--output", "hdfs:///survivor"]
    job = cluster.start({"spark.submit.pyFiles": feature}, *words)
    hadoop.network.wait_until(stalled.exists, unless_ended=job)
    hadoop.network.crash("small")
    yarn.start_node(hadoop, "small")  # Or else YARN takes ten minutes to give the node up.
    succeed(hadoop, finish(job))
    cluster.on_threads(*search, "--feature=rgb", "--output", tmp_path / "threads")
    found = read_table(cluster, "hdfs:///survivor/matches.parquet")
    assert found == pq.read_table(tmp_path / "threads" / "matches.parquet")
