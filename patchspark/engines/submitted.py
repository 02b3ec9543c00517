"""What differs in a driver that spark-submit started."""

import io
import os
import sys
from functools import cached_property
from typing import Any


def is_submitted() -> bool:
    return "PYSPARK_GATEWAY_PORT" in os.environ


def separate_messages() -> None:
    """spark-submit pours Python's standard error into standard output, where the summary goes."""
    if is_submitted():
        sys.stderr = _JavaStandardError()


class _JavaStandardError(io.TextIOWrapper):
    def __init__(self) -> None:
        super().__init__(io.FileIO(2, "w", closefd=False), errors="backslashreplace")

    @cached_property
    def _stream(self) -> Any:
        from pyspark import SparkContext

        SparkContext._ensure_initialized()
        jvm: Any = SparkContext._jvm
        return jvm.System.err

    def write(self, text: str) -> int:
        from py4j.protocol import Py4JError

        try:
            self._stream.writeBytes(text.encode(errors="backslashreplace"))
        except (Py4JError, OSError):  # The JVM has gone, which this message may well explain.
            super().write(text)
        return len(text)
