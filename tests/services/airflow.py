"""Airflow in a virtual environment of its own, because its Spark provider clashes with PySpark.

`python -m tests.services.airflow` installs it into build/; the tests do so on first use.
"""

import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing

from tests.services.cluster import ROOT, SPARK_HOME, spark_environment

VENV = ROOT / "build" / "airflow-venv"
REQUIREMENTS = ROOT / "jobs" / "requirements-airflow.txt"


def install():
    installed = VENV / REQUIREMENTS.name
    if installed.exists() and installed.read_bytes() == REQUIREMENTS.read_bytes():
        return
    subprocess.run([sys.executable, "-m", "venv", "--clear", "--without-pip", VENV], check=True)
    pip = [sys.executable, "-m", "pip", "--python", VENV / "bin" / "python", "install"]
    subprocess.run([*pip, "--quiet", "--no-compile", "-r", REQUIREMENTS], check=True)
    installed.write_bytes(REQUIREMENTS.read_bytes())


class Airflow:
    """A new Airflow home with the project's DAG, which submits to Spark in local mode."""

    def __init__(self, home):
        install()
        self.home = home
        self.environment = spark_environment() | {
            "PATH": f"{SPARK_HOME / 'bin'}:{os.environ['PATH']}",
            "PYSPARK_PYTHON": sys.executable,
            "AIRFLOW_HOME": str(home),
            "AIRFLOW__CORE__DAGS_FOLDER": str(ROOT / "jobs"),
            "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
            "AIRFLOW_CONN_PATCHSPARK": json.dumps({"conn_type": "spark", "host": "local[2]"}),
            "PATCHSPARK_SPARK_DEFAULTS": str(ROOT / "conf" / "spark-local.conf"),
            "PATCHSPARK_RETRIES": "0",
        }
        migration = self.run("airflow", "db", "migrate")
        assert migration.returncode == 0, migration.stdout

    def run(self, program, *words, unset=()):
        environment = {name: v for name, v in self.environment.items() if name not in unset}
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        command = [VENV / "bin" / program, *words]
        return subprocess.run(command, env=environment, cwd=self.home, timeout=900, **output)

    def night(self, day, params, unset=()):
        """`airflow dags test`, and the state that it left each task in."""
        words = [
            "dags",
            "test",
            "patchspark_nightly",
            day,
            "--conf",
            json.dumps(params, default=str),
        ]
        finished = self.run("airflow", *words, unset=unset)
        latest = "SELECT run_id FROM dag_run ORDER BY id DESC LIMIT 1"
        with closing(sqlite3.connect(self.home / "airflow.db")) as database:
            query = f"SELECT task_id, state FROM task_instance WHERE run_id = ({latest})"
            return finished, dict(database.execute(query))


if __name__ == "__main__":
    install()
