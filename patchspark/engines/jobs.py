"""Spark jobs that can be stopped, and whose failures keep their kind and fit on one line."""

import builtins
import json
import re
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from typing import Any

from py4j.protocol import Py4JError, Py4JJavaError
from pyspark import SparkContext

from patchspark import errors
from patchspark.engines.base import Result
from patchspark.engines.watchdog import in_background

Submit = Callable[[Callable[[], Any]], Future[Any]]
"""Starts an action, such as an RDD's `collect`."""

_INHERITED = (
    "spark.jobGroup.id",
    "spark.job.description",
    "spark.job.interruptOnCancel",
    "spark.job.tags",
    "spark.scheduler.pool",
)
"""What a caller may have set for its thread's jobs."""

_EXPLAINED = re.compile(r"patchspark-error (\[.*\])$", re.MULTILINE)


@contextmanager
def job_group(context: SparkContext) -> Iterator[Submit]:
    """Jobs that do not outlive the block.

    Each waits for Spark on a thread of its own, which leaves this one free to take a Ctrl-C.
    """
    tag = f"patchspark-{uuid.uuid4().hex}"
    properties = {name: context.getLocalProperty(name) for name in _INHERITED}
    running: set[Future[Any]] = set()

    def submit(action: Callable[[], Result]) -> Future[Result]:
        def run() -> Result:
            for name, value in properties.items():
                if value is not None:
                    context.setLocalProperty(name, value)
            context.addJobTag(tag)
            try:
                return action()
            except Exception as error:  # Its class depends on where in Spark the task failed.
                raise _explained(error) from None

        job = in_background(run)
        running.add(job)
        job.add_done_callback(running.discard)
        return job

    try:
        yield submit
    finally:
        # A thread may be about to submit its job, so one cancellation is not enough.
        with unless_spark_has_gone():
            while wait(running.copy(), 0.05).not_done:
                context.cancelJobsWithTag(tag)


def unless_spark_has_gone() -> suppress:
    """For tidying up. Under spark-submit, Ctrl-C ends the JVM as well."""
    return suppress(Py4JError, ConnectionError)


@contextmanager
def explaining_to_driver() -> Iterator[None]:
    """For tasks. Spark hands the driver only a traceback, so errors travel inside its text."""
    try:
        yield
    except (errors.PatchsparkError, OSError, MemoryError) as error:
        homes = errors.__name__, builtins.__name__
        kind = next(cls for cls in type(error).__mro__ if cls.__module__ in homes)
        raise RuntimeError(f"patchspark-error {json.dumps([kind.__name__, str(error)])}") from None


def java_cause(error: Py4JJavaError) -> str:
    """The exception's message, without the stack."""
    return " ".join(str(error.java_exception.getMessage()).partition("\n\tat ")[0].split())


def _explained(error: Exception) -> Exception:
    """A bug in Python code keeps its traceback."""
    text = str(error)
    if explained := _EXPLAINED.search(text):
        kind, message = json.loads(explained[1])
        return (getattr(errors, kind, None) or getattr(builtins, kind))(message)
    if isinstance(error, Py4JJavaError) and "Traceback (most recent call last)" not in text:
        return errors.PatchsparkError(f"Spark gave up: {java_cause(error)}")
    return error
