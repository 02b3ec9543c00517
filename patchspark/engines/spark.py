"""Runs tasks as Spark partitions.

Only descriptions of the work pass through the JVM. Each task reads its own Parquet row groups
with the shared reader, so image bytes never touch the Java heap or the driver.
"""

import json
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from pyspark import RDD, AccumulatorParam
from pyspark.sql import SparkSession
from threadpoolctl import threadpool_limits

from patchspark import errors
from patchspark.engines.base import Part, Result, Task
from patchspark.progress import Advance
from patchspark.storage.location import Location

_FAN_IN = 16
"""The most results that one task, or the driver, merges."""

_EXPLAINED = re.compile(r"patchspark-error (\[.*\])$", re.MULTILINE)


class SparkEngine:
    name = "spark"

    def __init__(self, session: SparkSession) -> None:
        self.session = session
        self._context = session.sparkContext

    @property
    def workers(self) -> int:
        return self._context.defaultParallelism

    def require_shared(self, locations: Iterable[Location]) -> None:
        """In local mode every path is shared."""

    def map(
        self, task: Task[Part, Result], parts: Sequence[Part], advance: Advance
    ) -> list[Result]:
        if not parts:
            return []
        with self._results(task, parts, advance) as results:
            return results.collect()

    def reduce(
        self,
        task: Task[Part, Result],
        parts: Sequence[Part],
        merge: Callable[[Result, Result], Result],
        advance: Advance,
    ) -> Result:
        with self._results(task, parts, advance) as results:
            if len(parts) <= _FAN_IN:
                return results.reduce(merge)
            return results.treeReduce(merge, depth=math.ceil(math.log(len(parts), _FAN_IN)))

    @contextmanager
    def _results(
        self, task: Task[Part, Result], parts: Sequence[Part], advance: Advance
    ) -> Iterator[RDD[Result]]:
        # A worker process unpickles a broadcast once, however many parts it runs.
        shared = self._context.broadcast(_Pickled(task))
        done = self._context.accumulator(0.0, _Forwarded(advance))

        def run(part: Part) -> Result:
            try:
                with threadpool_limits(1):
                    return shared.value(part, done.add)
            except errors.PatchsparkError as error:
                raise RuntimeError(f"patchspark-error {_describe(error)}") from None

        try:
            yield self._context.parallelize(parts, len(parts)).map(run)
        except Exception as error:  # Its class depends on where in Spark the task failed.
            if explained := _EXPLAINED.search(str(error)):
                kind, message = json.loads(explained[1])
                raise getattr(errors, kind)(message) from None
            raise
        finally:
            shared.destroy()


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
