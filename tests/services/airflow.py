"""Airflow in a virtual environment of its own, because its Spark provider clashes with PySpark.

`python -m tests.services.airflow` installs it into build/; the tests do so on first use.
"""

import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import psutil

from tests.services.network import ROOT, finish
from tests.services.spark import SPARK_ENVIRONMENT, SPARK_HOME
from tests.services.versions import UV

VENV = ROOT / "build" / "airflow-venv"
REQUIREMENTS = ROOT / "jobs" / "requirements-airflow.txt"


def install():
    installed = VENV / REQUIREMENTS.name
    if installed.exists() and installed.read_bytes() == REQUIREMENTS.read_bytes():
        return
    subprocess.run([*UV, "venv", "--clear", "--python", sys.executable, VENV], check=True)
    subprocess.run([*UV, "pip", "install", "--python", VENV, "-r", REQUIREMENTS], check=True)
    installed.write_bytes(REQUIREMENTS.read_bytes())


def connection(master, **extra):
    """The variable that defines the DAG's connection."""
    settings = {"conn_type": "spark", "host": master, "extra": extra}
    return {"AIRFLOW_CONN_PATCHSPARK": json.dumps(settings)}


class Airflow:
    """A new Airflow home with the project's DAG. Programs in the network's bin/ come first."""

    def __init__(self, network):
        install()
        self._network, self._home = network, network.folder / "airflow"
        self._environment = SPARK_ENVIRONMENT | {
            "PATH": f"{network.folder / 'bin'}:{SPARK_HOME / 'bin'}:{os.environ['PATH']}",
            "AIRFLOW_HOME": self._home,
            "AIRFLOW__CORE__DAGS_FOLDER": ROOT / "jobs",
            "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
            "PATCHSPARK_RETRIES": "0",
        }
        network.check(VENV / "bin" / "airflow", "db", "migrate", env=self._environment)

    def start(self, day, params, env):
        """`airflow dags test`, which runs the tasks in its own process."""
        words = ["dags", "test", "patchspark_nightly", day, "--conf"]
        command = [VENV / "bin" / "airflow", *words, json.dumps(params, default=str)]
        with open(self._network.folder / "airflow.log", "w") as log:
            settings = {"env": self._environment | env, "stdout": log, "stderr": log}
            return self._network.start(*command, **settings)

    def night(self, day, params, env):
        """The state that a run left each task in."""
        status = finish(self.start(day, params, env)).returncode
        latest = "SELECT run_id FROM dag_run ORDER BY id DESC LIMIT 1"
        with closing(sqlite3.connect(self._home / "airflow.db")) as database:
            query = f"SELECT task_id, state FROM task_instance WHERE run_id = ({latest})"
            states = dict(database.execute(query))
        assert bool(status) == ("failed" in states.values()), self.log
        return states

    def stop_task(self, run):
        """Send the signal that Airflow sends when a running task is cleared or marked failed."""
        (runner,) = psutil.Process(run.pid).children()  # Below the entrance to a private network.
        runner.terminate()

    @property
    def log(self):
        """What the latest run printed."""
        return self._network.log("airflow")


if __name__ == "__main__":
    install()
