"""Starts a Spark session, or joins the one that is there."""

import logging
import os
import re
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from py4j.protocol import Py4JError, Py4JJavaError
from pyspark import SparkConf, SparkContext
from pyspark.errors import PySparkRuntimeError
from pyspark.sql import SparkSession

from patchspark.engines.jobs import java_cause, unless_spark_has_gone
from patchspark.engines.watchdog import in_background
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
    with _py4j_failures_explained():
        context = _join_submitted() if submitted else _launch(options)
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", module="pyspark")  # About pandas, unused here.
                session = SparkSession.Builder().getOrCreate()
            yield session
        finally:
            with unless_spark_has_gone(), warnings.catch_warnings(action="ignore"):
                (SparkSession.getActiveSession() or context).stop()


def _join_submitted() -> SparkContext:
    """Every setting is spark-submit's. Only local workers get a default: the driver's Python."""
    context = _start_context({})
    if is_local(context) and "PYSPARK_PYTHON" not in os.environ:
        context.pythonExec = sys.executable
    return context


def _launch(options: EngineOptions) -> SparkContext:
    master = options.master or f"local[{options.cores}]"
    settings = {
        "spark.app.name": "patchspark",
        "spark.master": master,
        "spark.ui.showConsoleProgress": "false",
    }
    if not master.startswith("local"):
        return _start_context(settings)
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    with _children_silenced():
        return _start_context(settings | _LOCAL_SETTINGS)


def _start_context(settings: dict[str, str]) -> SparkContext:
    """On another thread, where a Ctrl-C cannot strand a half-started JVM.

    There PySpark also leaves out its own handler, which calls the JVM in the middle of a call.
    """
    conf = SparkConf().setAll(list(settings.items()))
    try:
        return in_background(lambda: SparkContext.getOrCreate(conf)).result()
    except Py4JJavaError as error:
        raise PatchsparkError(f"Spark did not start: {java_cause(error)}") from None


@contextmanager
def _py4j_failures_explained() -> Iterator[None]:
    """py4j logs a traceback for each call that is cut short, besides raising an error."""

    def is_not_py4js(record: logging.LogRecord) -> bool:
        return os.path.basename(os.path.dirname(record.pathname)) != "py4j"

    loggers = [logging.getLogger(name) for name in (None, "py4j.java_gateway", "py4j.clientserver")]
    for logger in loggers:
        logger.addFilter(is_not_py4js)
    try:
        yield
    except Exception as error:
        if _follows_interrupt(error):
            raise KeyboardInterrupt from None
        if isinstance(error, Py4JError) and not isinstance(error, Py4JJavaError):
            raise PatchsparkError(f"Spark's JVM stopped answering: {error}") from error
        raise
    finally:
        for logger in loggers:
            logger.removeFilter(is_not_py4js)


def _follows_interrupt(error: BaseException | None) -> bool:
    """Whether it arose while PySpark was tidying up after a Ctrl-C."""
    while error and not isinstance(error, KeyboardInterrupt):
        error = error.__context__
    return error is not None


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
