"""The nightly DAG under a real Airflow, which submits real jobs."""

import json
import shutil

import pyarrow.parquet as pq
import pytest

import patchspark
from tests.pictures import photo, save
from tests.services.airflow import Airflow


@pytest.fixture(scope="module")
def airflow(tmp_path_factory):
    return Airflow(tmp_path_factory.mktemp("airflow"))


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
    finished, states = airflow.night(day, params)
    assert finished.returncode == 0, finished.stdout[-8000:]
    return {task for task, state in states.items() if state == "success"}


def test_each_night_scans_only_what_is_new(airflow, params):
    arrive(params, range(5))
    assert succeeding(airflow, "2026-03-01", params) == {"ingest", "standing_job"}
    assert summary(params, "ingest")["added"] == summary(params, "search")["images_searched"] == 5

    arrive(params, range(5, 8))
    everything = params | {"compact_days": 1, "retrain_after": 1000}
    assert len(succeeding(airflow, "2026-03-02", everything)) == 4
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
    finished, states = airflow.night("2026-03-04", params)
    assert finished.returncode and "does not exist" in finished.stdout
    assert states.pop("ingest") == "failed" and set(states.values()) == {"upstream_failed"}
    assert not params["results"].exists()


def test_a_missing_connection_fails_before_anything_is_submitted(airflow, params):
    arrive(params, [1])
    finished, states = airflow.night("2026-03-05", params, unset=["AIRFLOW_CONN_PATCHSPARK"])
    assert states["ingest"] == "failed" and "Spark-Submit cmd" not in finished.stdout


def test_it_runs_daily_one_at_a_time_with_retries_and_no_catching_up(airflow):
    script = (
        "import os, runpy;"
        "dag = runpy.run_path(os.environ['AIRFLOW__CORE__DAGS_FOLDER'] + '/nightly_dag.py')['dag'];"
        "print(dag.schedule, dag.catchup, dag.max_active_runs, {t.retries for t in dag.tasks})"
    )
    finished = airflow.run("python", "-c", script, unset=["PATCHSPARK_RETRIES"])
    assert finished.stdout.splitlines()[-1] == "@daily False 1 {2}"
