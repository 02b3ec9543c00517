"""Starts a Spark session, or joins the one that is there."""

import os
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from pyspark.errors import PySparkRuntimeError
from pyspark.sql import SparkSession

from patchspark.errors import PatchsparkError
from patchspark.options.engine import EngineOptions

_LOCAL_SETTINGS = {
    "spark.ui.enabled": "false",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.maxResultSize": "0",
    # This JVM only schedules, so it gains more from a quick start than from a good compiler.
    "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
}


@contextmanager
def spark_session(options: EngineOptions, *, submitted: bool) -> Iterator[SparkSession]:
    """A session that is stopped afterwards, unless it was already running."""
    if running := SparkSession.getActiveSession():
        yield running
        return
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="pyspark")  # About pandas, which we do not use.
        session = SparkSession.Builder().getOrCreate() if submitted else _launch(options)
    try:
        yield session
    finally:
        session.stop()


def _launch(options: EngineOptions) -> SparkSession:
    master = options.master or f"local[{options.cores}]"
    builder = SparkSession.Builder().appName("patchspark").master(master)
    builder = builder.config("spark.ui.showConsoleProgress", "false")
    if not master.startswith("local"):
        return builder.getOrCreate()
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    with _children_silenced():
        return builder.config(map=dict(_LOCAL_SETTINGS)).getOrCreate()


@contextmanager
def _children_silenced() -> Iterator[None]:
    """Keep the log of a JVM started in the block off standard error, unless it fails to start.

    In local mode every later failure reaches the user as a Python exception.
    """
    standard_error = os.dup(2)
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        os.dup2(log.fileno(), 2)
        try:
            yield
        except PySparkRuntimeError as error:
            log.seek(0)
            raise PatchsparkError(
                f"Spark did not start; it needs Java 17 or later. Java said: {log.read(2000)}"
            ) from error
        finally:
            os.dup2(standard_error, 2)
            os.close(standard_error)
