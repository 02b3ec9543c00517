"""Ctrl-C, sent to a whole process group as a terminal does, while Spark starts and works."""

import os
import signal
import sys

import psutil
import pytest

import patchspark
from tests.pictures import photo, save
from tests.services.network import ROOT, finish, shared_network
from tests.services.spark import SPARK_ENVIRONMENT, SPARK_HOME

STALLING_FEATURE = """
import threading
from pathlib import Path
from pyspark import TaskContext

def planes(image):
    if TaskContext.get():
        Path(__file__).with_name("working").touch()
        threading.Event().wait()
    return image
"""
ALONE = [sys.executable, "-m", "patchspark"]
SUBMITTED = [SPARK_HOME / "bin" / "spark-submit", "--properties-file"]
SUBMITTED += [ROOT / "conf" / "spark-local.conf", ROOT / "jobs" / "submit.py"]


@pytest.fixture
def interrupt(tmp_path):
    """Starts a search that never ends, and gives what it printed after a Ctrl-C."""
    query = save(photo(1), tmp_path / "photo.png")
    patchspark.ingest(
        [save(photo(2), tmp_path / "other.png")], corpus=tmp_path / "corpus", engine="threads"
    )
    (tmp_path / "stalling.py").write_text(STALLING_FEATURE)
    words = ["search", query, "--corpus=corpus", "--output=found", "--engine=spark"]
    variables = {"PYTHONPATH": f"{ROOT}:{tmp_path}", "PYSPARK_PYTHON": sys.executable}

    def interrupt(program, when):
        process = network.start(
            *(*program, *words, "--feature=stalling:planes"),
            env=SPARK_ENVIRONMENT | variables,
            start_new_session=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        network.wait_until(lambda: when(process), unless_ended=process)
        children = psutil.Process(process.pid).children(recursive=True)
        os.killpg(process.pid, signal.SIGINT)
        finished = finish(process)
        network.wait_until(lambda: not any(map(is_alive, children)))
        return finished

    with shared_network(tmp_path) as network:
        yield interrupt


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize("moment", ["starting", "working"])
def test_ctrl_c_on_spark_ends_in_one_line(interrupt, tmp_path, moment):
    def has_come(process):
        if moment == "working":
            return (tmp_path / "working").exists()
        return psutil.Process(process.pid).children()

    finished = interrupt(ALONE, has_come)
    assert (finished.returncode, finished.stderr) == (130, "patchspark: interrupted\n")


def test_ctrl_c_under_spark_submit_leaves_no_traceback(interrupt, tmp_path):
    finished = interrupt(SUBMITTED, lambda process: (tmp_path / "working").exists())
    assert finished.returncode == 130 and "Traceback" not in finished.stdout + finished.stderr
