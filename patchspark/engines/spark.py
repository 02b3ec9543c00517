"""Runs tasks as Spark partitions.

Only descriptions of the work pass through the JVM. Each task reads its own Parquet row groups
with the shared reader, so image bytes never touch the Java heap or the driver.
"""

import math
import os
import re
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, Generic

from pyspark import RDD, AccumulatorParam, Broadcast, SparkContext, TaskContext
from pyspark.sql import SparkSession
from threadpoolctl import threadpool_limits

from patchspark.engines.base import Part, Result, Step, Task, one_ahead
from patchspark.engines.executors import missing_dependency, prepare_executors, require_visible
from patchspark.engines.jobs import Submit, explaining_to_driver, job_group, unless_spark_has_gone
from patchspark.engines.session import is_local, refuse_connect
from patchspark.progress import Advance
from patchspark.storage.location import Location

_FAN_IN = 16
"""The most results that one task, or the driver, merges."""

_DYNAMIC_EXECUTORS = 32
"""How many executors to make work for at first, where Spark adds them as tasks wait."""

_NOT_INSTALLED = re.compile(r"^ModuleNotFoundError: No module named '([\w.]+)'", re.MULTILINE)


class SparkEngine:
    name = "spark"

    def __init__(self, session: SparkSession) -> None:
        refuse_connect(session)
        self.session = session
        self._context = session.sparkContext
        self._settings = dict(self._context.getConf().getAll())
        self.is_local = is_local(self._context)
        self.is_dynamic = self.setting("dynamicAllocation.enabled").lower() == "true"
        if not self.is_local:
            prepare_executors(self._context)

    def setting(self, name: str, default: object = "") -> str:
        """The application's `spark.NAME`."""
        return self._settings.get(f"spark.{name}", str(default))

    @property
    def workers(self) -> int:
        """On a cluster this counts executors that were asked for and have not joined yet."""
        cores = self._context.defaultParallelism
        if not self.is_local:
            executors = int(self.setting("executor.instances", 0))
            if self.is_dynamic:
                most = int(self.setting("dynamicAllocation.maxExecutors", _DYNAMIC_EXECUTORS))
                executors = max(executors, min(most, _DYNAMIC_EXECUTORS))
            asked = executors * int(self.setting("executor.cores", 1))
            cores = max(cores, asked, int(self.setting("cores.max", 0)))
        return max(1, int(cores // float(self.setting("task.cpus", 1))))

    def require_shared(self, locations: Iterable[Location]) -> None:
        if not self.is_local:
            require_visible(self._context, locations)

    def map(
        self, task: Task[Part, Result], parts: Sequence[Part], advance: Advance
    ) -> list[Result]:
        if not parts:
            return []
        with self._sent(task, advance) as (sent, submit):
            return submit(lambda: sent.results(parts).collect()).result()

    def reduce(
        self,
        task: Task[Part, Result],
        parts: Sequence[Part],
        merge: Callable[[Result, Result], Result],
        advance: Advance,
    ) -> Result:
        (result,) = self.reduce_batches(task, [parts], merge, advance)
        return result

    def reduce_batches(
        self,
        task: Task[Part, Result],
        batches: Iterable[Sequence[Part]],
        merge: Callable[[Result, Result], Result],
        advance: Advance,
    ) -> Generator[Result, None, None]:
        """A job for each batch. Spark gives the cores that one job leaves idle to the next."""
        with self._sent(task, advance) as (sent, submit):
            for job in one_ahead(submit(partial(sent.reduce, parts, merge)) for parts in batches):
                yield job.result()

    def shuffle(self, parts: Iterable[Any], steps: Sequence[Step], width: int) -> list[Any]:
        """Each part travels as a broadcast, which waits on disk and goes only to its own task."""
        context = self._context
        with ExitStack() as stack:
            first = []
            for part in parts:
                sent = context.broadcast(part)
                stack.callback(_destroy, sent)
                first.append(
                    context.parallelize([0], 1).flatMap(partial(_first_step, steps[0], sent))
                )
            if not first:
                return []
            pairs = context.union(first)
            for step in steps[1:]:
                pairs = pairs.groupByKey(width, int).values().flatMap(partial(_run_step, step))
            return stack.enter_context(job_group(context))(pairs.values().collect).result()

    @contextmanager
    def _sent(
        self, task: Task[Part, Result], advance: Advance
    ) -> Iterator[tuple["_SentTask[Part, Result]", Submit]]:
        sent = _SentTask(self._context, task, advance)
        try:
            with job_group(self._context) as submit:
                yield sent, submit
        except Exception as error:
            if not self.is_local and (absent := _NOT_INSTALLED.search(str(error))):
                raise missing_dependency(absent[1]) from None
            raise
        finally:
            _destroy(sent.shared)


def _destroy(broadcast: Broadcast[Any]) -> None:
    with unless_spark_has_gone():
        broadcast.destroy()


def _first_step(step: Step, part: Broadcast[Any], _: int) -> Iterator[tuple[int, Any]]:
    return _run_step(step, [part.value])


def _run_step(step: Step, values: Iterable[Any]) -> Iterator[tuple[int, Any]]:
    with explaining_to_driver(), threadpool_limits(1):
        yield from step(list(values))


class _SentTask(Generic[Part, Result]):
    """A broadcast task. A worker process unpickles it once, however many parts it runs."""

    def __init__(self, context: SparkContext, task: Task[Part, Result], advance: Advance) -> None:
        self._context = context
        self.shared: Any = context.broadcast(_Pickled(task))
        self._done = context.accumulator(0.0, _Forwarded(advance))

    def results(self, parts: Sequence[Part]) -> RDD[Result]:
        shared, done = self.shared, self._done

        def run(part: Part) -> Result:
            claim_gpus()
            with explaining_to_driver(), threadpool_limits(1):
                return shared.value(part, done.add)

        return self._context.parallelize(parts, len(parts)).map(run)

    def reduce(self, parts: Sequence[Part], merge: Callable[[Result, Result], Result]) -> Result:
        if len(parts) <= _FAN_IN:
            return self.results(parts).reduce(merge)

        # A worker forgets a broadcast, and all that it learned, on a task that does not name it.
        def merge_keeping(first: Result, second: Result, kept: Any = self.shared) -> Result:
            return merge(first, second)

        depth = math.ceil(math.log(len(parts), _FAN_IN))
        return self.results(parts).treeReduce(merge_keeping, depth)


def claim_gpus() -> list[str]:
    """Spark assigns a task its GPUs, and leaves it to the task to keep off the others."""
    context = TaskContext.get()
    if not context or not (gpus := context.resources().get("gpu")):
        return []
    os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(gpus.addresses)
    return list(gpus.addresses)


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
