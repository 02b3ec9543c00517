"""The nightly DAG under a real Airflow, which submits real jobs."""

import json
import shutil
import sys

import pyarrow.parquet as pq
import pytest

import patchspark
from tests.pictures import photo, save
from tests.services.airflow import Airflow, connection
from tests.services.network import ROOT, shared_network
from tests.services.spark import write_script

LOCAL = connection("local[2]") | {
    "PATCHSPARK_SPARK_DEFAULTS": ROOT / "conf" / "spark-local.conf",
    "PYSPARK_PYTHON": sys.executable,
    "PYTHONPATH": ROOT,
}
KUBERNETES_SUBMIT = """
import sys
print(*sys.argv[1:])
print("INFO LoggingPodStatusWatcherImpl: Container final statuses:")
print("\\t container state: terminated\\n\\t exit code:", EXIT_CODE)
"""


@pytest.fixture(scope="module")
def airflow(tmp_path_factory):
    with shared_network(tmp_path_factory.mktemp("dag")) as network:
        yield Airflow(network)


@pytest.fixture
def params(tmp_path):
    (tmp_path / "options.toml").write_text("k = 4\n")
    return {
        "sources": [tmp_path / "in {{ box }}"],
        "queries": [save(photo(100, 96, 128), tmp_path / "query.png")],
        "corpus": tmp_path / "corpus",
        "results": tmp_path / "results",
        "config": tmp_path / "options.toml",
        "compact_days": 0,
    }


def arrive(params, seeds):
    for seed in seeds:
        save(photo(seed, 96, 128), params["sources"][0] / f"{seed}.png")


def summary(params, name):
    return json.loads((params["results"] / name / "run.json").read_text())["summary"]


def succeeding(airflow, day, params):
    states = airflow.night(day, params, LOCAL)
    assert "failed" not in states.values(), airflow.log[-8000:]
    return {task for task, state in states.items() if state == "success"}


def test_each_night_scans_only_what_is_new(airflow, params):
    arrive(params, range(5))
    assert succeeding(airflow, "2026-03-01", params) == {"ingest", "standing_job"}
    assert summary(params, "ingest")["added"] == summary(params, "search")["images_searched"] == 5

    arrive(params, range(5, 8))
    everything = params | {"dedup_days": 1, "compact_days": 1, "retrain_after": 1000}
    assert len(succeeding(airflow, "2026-03-02", everything)) == 5
    assert summary(params, "dedup")["images"] == 8
    assert summary(params, "ingest")["added"] == summary(params, "search")["images_searched"] == 3
    options = patchspark.SearchOptions(k=4)
    full = patchspark.search(
        params["queries"], corpus=params["corpus"], options=options, engine="threads"
    )
    assert pq.read_table(params["results"] / "search" / "matches.parquet") == full.matches


def test_an_audit_runs_on_a_night_with_an_empty_inbox(airflow, params):
    arrive(params, [1, 100])
    patchspark.ingest(params["sources"], corpus=params["corpus"], engine="threads")
    shutil.rmtree(params["sources"][0])
    params["sources"][0].mkdir()
    done = succeeding(airflow, "2026-03-03", params | {"job": "audit", "config": None})
    assert done == {"ingest", "standing_job"}
    assert summary(params, "ingest")["added"] == 0
    assert (params["results"] / "audit" / "findings.parquet").exists()


def test_a_failed_job_fails_its_task_and_the_run(airflow, params):
    states = airflow.night("2026-03-04", params, LOCAL)
    assert "does not exist" in airflow.log
    assert states.pop("ingest") == "failed" and set(states.values()) == {"upstream_failed"}
    assert not params["results"].exists()


def test_a_missing_connection_fails_before_anything_is_submitted(airflow, params):
    arrive(params, [1])
    assert airflow.night("2026-03-05", params, {})["ingest"] == "failed"
    assert "Spark-Submit cmd" not in airflow.log


@pytest.mark.parametrize(("exit_code", "state"), [(0, "success"), (1, "failed")])
def test_on_kubernetes_the_drivers_exit_code_decides(airflow, params, tmp_path, exit_code, state):
    """There, spark-submit exits 0 whatever the driver did. A script that does so stands in."""
    script = KUBERNETES_SUBMIT.replace("EXIT_CODE", str(exit_code))
    write_script(tmp_path / "spark-submit", [sys.executable, "-c", script])
    variables = connection("k8s://https://127.0.0.1:6443") | {
        "PATCHSPARK_SPARK_DEFAULTS": ROOT / "conf" / "spark-kubernetes.conf",
        "PATH": tmp_path,
    }
    assert airflow.night("2026-03-06", params, variables)["ingest"] == state
    assert "spark.kubernetes.namespace=patchspark" in airflow.log
