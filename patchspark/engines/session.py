"""Starts a Spark session, or joins the one that is there."""

import os
import re
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from pyspark import SparkContext
from pyspark.errors import PySparkRuntimeError
from pyspark.sql import SparkSession

from patchspark.errors import InputError, PatchsparkError
from patchspark.options.engine import EngineOptions

_LOCAL_SETTINGS = {
    "spark.ui.enabled": "false",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.memory": "4g",  # A ceiling, for the results of many cores at once.
    "spark.driver.maxResultSize": "0",
    # This JVM only schedules, so it gains more from a quick start than from a good compiler.
    "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
}
_MASTER = re.compile(r"local(\[(\*|[1-9]\d*)(\s*,\s*\d+)?]|-cluster\[.+])?|yarn|(spark|k8s)://.+")
_NO_CONNECT = (
    "Spark Connect cannot run patchspark, which needs RDDs and broadcasts:"
    " use spark-submit or a classic session, with SPARK_REMOTE unset"
)


def is_local(context: SparkContext) -> bool:
    """Whether the tasks run in the driver's own JVM."""
    return str(context.master).partition("[")[0] == "local"


def refuse_connect(session: object) -> None:
    if any(cls.__module__.startswith("pyspark.sql.connect") for cls in type(session).__mro__):
        raise InputError(_NO_CONNECT)


@contextmanager
def spark_session(options: EngineOptions, *, submitted: bool) -> Iterator[SparkSession]:
    """A session that is stopped afterwards, unless it was already running."""
    connecting = {"SPARK_REMOTE", "SPARK_CONNECT_MODE_ENABLED"} & os.environ.keys()
    if connecting or (options.master or "").startswith("sc://"):
        raise InputError(_NO_CONNECT)
    if options.master and not _MASTER.fullmatch(options.master):
        raise InputError(
            f"--master {options.master} is not a Spark master: write local[N], spark://HOST:PORT,"
            " yarn or k8s://URL"
        )
    if running := SparkSession.getActiveSession():
        yield running
        return
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="pyspark")  # About pandas, which we do not use.
        session = _join_submitted() if submitted else _launch(options)
    try:
        yield session
    finally:
        session.stop()


def _join_submitted() -> SparkSession:
    """Every setting is spark-submit's. Only local workers get a default: the driver's Python."""
    session = SparkSession.Builder().getOrCreate()
    if is_local(session.sparkContext) and "PYSPARK_PYTHON" not in os.environ:
        session.sparkContext.pythonExec = sys.executable
    return session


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
