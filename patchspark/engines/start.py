"""Turns the user's choice into a running engine."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeAlias, Union

from threadpoolctl import threadpool_limits

from patchspark.engines.base import Engine
from patchspark.engines.submitted import is_submitted
from patchspark.engines.threads import ThreadsEngine
from patchspark.errors import InputError
from patchspark.options.engine import EngineOptions
from patchspark.storage.location import Location

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


EngineLike: TypeAlias = Union[str, EngineOptions, "SparkSession", Engine, None]
"""`"spark"`, `"threads"`, options, or a session or engine of the caller's, which stays running."""


@contextmanager
def start_engine(choice: EngineLike, *shared: Location) -> Iterator[Engine]:
    """An engine for the block. `shared` are the places that its tasks will read or write."""
    with _engine_for(choice) as engine:
        engine.require_shared(shared)
        yield engine


def local_cores(choice: EngineLike) -> int:
    """The cores for work that stays in this process, whatever the engine."""
    return (choice if isinstance(choice, EngineOptions) else EngineOptions()).cores


@contextmanager
def _engine_for(choice: EngineLike) -> Iterator[Engine]:
    if choice is None or isinstance(choice, str):
        choice = EngineOptions(engine=choice)
    if isinstance(choice, EngineOptions):
        with threadpool_limits(choice.cores), _start(choice) as engine:
            yield engine
    elif isinstance(choice, Engine):
        yield choice
    else:
        from patchspark.engines.spark import SparkEngine

        yield SparkEngine(choice)


@contextmanager
def _start(options: EngineOptions) -> Iterator[Engine]:
    submitted = is_submitted()
    if options.engine == "threads" or not (options.engine or options.master or submitted):
        yield ThreadsEngine(options.cores)
        return
    if not (submitted or has_java()):
        raise InputError("Spark needs Java 17 or later: install it, or use --engine threads")
    from patchspark.engines.session import spark_session
    from patchspark.engines.spark import SparkEngine

    with spark_session(options, submitted=submitted) as session:
        yield SparkEngine(session)


def has_java() -> bool:
    home = os.environ.get("JAVA_HOME")
    return bool(shutil.which("java", path=os.path.join(home, "bin") if home else None))
