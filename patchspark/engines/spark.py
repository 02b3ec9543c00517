"""Runs tasks as Spark partitions.

Only descriptions of the work pass through the JVM. Each task reads its own Parquet row groups
with the shared reader, so image bytes never touch the Java heap or the driver.
"""

import json
import math
import os
import re
import uuid
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Any, Generic

from pyspark import RDD, AccumulatorParam, SparkContext, TaskContext, inheritable_thread_target
from pyspark.sql import SparkSession
from threadpoolctl import threadpool_limits

from patchspark import errors
from patchspark.engines.base import Part, Result, Task, one_ahead
from patchspark.engines.executors import missing_dependency, prepare_executors, require_visible
from patchspark.engines.session import is_local, refuse_connect
from patchspark.progress import Advance
from patchspark.storage.location import Location

_FAN_IN = 16
"""The most results that one task, or the driver, merges."""

_EXPLAINED = re.compile(r"patchspark-error (\[.*\])$", re.MULTILINE)
_NOT_INSTALLED = re.compile(r"^ModuleNotFoundError: No module named '([\w.]+)'", re.MULTILINE)


class SparkEngine:
    name = "spark"

    def __init__(self, session: SparkSession) -> None:
        refuse_connect(session)
        self.session = session
        self._context = session.sparkContext
        self._local = is_local(self._context)
        if not self._local:
            prepare_executors(self._context)

    @property
    def workers(self) -> int:
        """On a cluster this counts executors that were asked for and have not joined yet."""

        def setting(name: str, default: str) -> int:
            return int(settings.get(f"spark.{name}", default))

        settings, cores = self._context.getConf(), self._context.defaultParallelism
        if not self._local:
            asked = setting("executor.instances", "0") * setting("executor.cores", "1")
            cores = max(cores, asked, setting("cores.max", "0"))
        return max(1, int(cores // float(settings.get("spark.task.cpus", "1"))))

    def require_shared(self, locations: Iterable[Location]) -> None:
        if not self._local:
            require_visible(self._context, locations)

    def map(
        self, task: Task[Part, Result], parts: Sequence[Part], advance: Advance
    ) -> list[Result]:
        if not parts:
            return []
        with self._sent(task, advance) as sent:
            return sent.results(parts).collect()

    def reduce(
        self,
        task: Task[Part, Result],
        parts: Sequence[Part],
        merge: Callable[[Result, Result], Result],
        advance: Advance,
    ) -> Result:
        with self._sent(task, advance) as sent:
            return sent.reduce(parts, merge)

    def reduce_batches(
        self,
        task: Task[Part, Result],
        batches: Iterable[Sequence[Part]],
        merge: Callable[[Result, Result], Result],
        advance: Advance,
    ) -> Generator[Result, None, None]:
        """A job for each batch. Spark gives the cores that one job leaves idle to the next."""
        tag = f"patchspark-{uuid.uuid4().hex}"
        with self._sent(task, advance) as sent, ThreadPoolExecutor(2) as pool:

            def run(parts: Sequence[Part]) -> Result:
                self._context.addJobTag(tag)
                return sent.reduce(parts, merge)

            inheriting = inheritable_thread_target(self.session)
            try:
                for job in one_ahead(pool.submit(inheriting(run), parts) for parts in batches):
                    yield job.result()
            except BaseException:
                # A thread may be about to submit its job, so one cancellation is not enough.
                with ThreadPoolExecutor(1) as helper:
                    stopped = helper.submit(pool.shutdown, cancel_futures=True)
                    while wait([stopped], 0.05).not_done:
                        self._context.cancelJobsWithTag(tag)
                raise

    @contextmanager
    def _sent(
        self, task: Task[Part, Result], advance: Advance
    ) -> Iterator["_SentTask[Part, Result]"]:
        sent = _SentTask(self._context, task, advance)
        try:
            yield sent
        except Exception as error:  # Its class depends on where in Spark the task failed.
            if explained := _EXPLAINED.search(str(error)):
                kind, message = json.loads(explained[1])
                raise getattr(errors, kind)(message) from None
            if not self._local and (absent := _NOT_INSTALLED.search(str(error))):
                raise missing_dependency(absent[1]) from None
            raise
        finally:
            sent.shared.destroy()


class _SentTask(Generic[Part, Result]):
    """A broadcast task. A worker process unpickles it once, however many parts it runs."""

    def __init__(self, context: SparkContext, task: Task[Part, Result], advance: Advance) -> None:
        self._context = context
        self.shared: Any = context.broadcast(_Pickled(task))
        self._done = context.accumulator(0.0, _Forwarded(advance))

    def results(self, parts: Sequence[Part]) -> RDD[Result]:
        shared, done = self.shared, self._done

        def run(part: Part) -> Result:
            _claim_gpus()
            try:
                with threadpool_limits(1):
                    return shared.value(part, done.add)
            except errors.PatchsparkError as error:
                raise RuntimeError(f"patchspark-error {_describe(error)}") from None

        return self._context.parallelize(parts, len(parts)).map(run)

    def reduce(self, parts: Sequence[Part], merge: Callable[[Result, Result], Result]) -> Result:
        if len(parts) <= _FAN_IN:
            return self.results(parts).reduce(merge)

        # A worker forgets a broadcast, and all that it learned, on a task that does not name it.
        def merge_keeping(first: Result, second: Result, kept: Any = self.shared) -> Result:
            return merge(first, second)

        depth = math.ceil(math.log(len(parts), _FAN_IN))
        return self.results(parts).treeReduce(merge_keeping, depth)


def _claim_gpus() -> None:
    """Spark assigns a task its GPUs, and leaves it to the task to keep off the others."""
    context = TaskContext.get()
    if context and (gpus := context.resources().get("gpu")):
        os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(gpus.addresses)


def _describe(error: errors.PatchsparkError) -> str:
    """Spark hands the driver only a task's traceback, so our errors travel inside its text."""
    kind = next(cls for cls in type(error).__mro__ if cls.__module__ == errors.__name__)
    return json.dumps([kind.__name__, str(error)])


class _Pickled:
    """Unpickles as the wrapped value. Broadcasts use plain pickle, which refuses closures."""

    def __init__(self, value: object) -> None:
        self._value = value

    def __reduce__(self) -> tuple[Any, ...]:
        from pyspark import cloudpickle

        return cloudpickle.loads, (cloudpickle.dumps(self._value),)


class _Forwarded(AccumulatorParam[float]):
    """Passes finished tasks' progress to the driver's display.

    Retried tasks are counted again, so nothing but the display may depend on it.
    """

    def __init__(self, advance: Advance | None = None) -> None:
        self._advance = advance

    def __reduce__(self) -> tuple[Any, ...]:
        return _Forwarded, ()

    def zero(self, value: float) -> float:
        return 0.0

    def addInPlace(self, value1: float, value2: float) -> float:
        if self._advance:
            self._advance(value2)
        return value1 + value2
