"""Shows progress and messages on standard error."""

import logging
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from patchspark import progress
from patchspark.progress import Advance

_FIRST_LINE_SECONDS = 3
_LINE_SECONDS = 30


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time, because a live bar redirects the stream to stay below the text.
        print(record.getMessage(), file=sys.stderr)


@contextmanager
def showing_progress() -> Iterator[None]:
    logger, handler = logging.getLogger("patchspark"), _Messages()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    token = progress.display.set(_bar if sys.stderr.isatty() else _lines)
    try:
        yield
    finally:
        progress.display.reset(token)
        logger.removeHandler(handler)


class _Pace:
    """The rate of one stage, and the time that it has left."""

    def __init__(self, total: float, unit: str) -> None:
        self.total, self.unit = total, unit
        self.done = 0.0
        self.started = time.monotonic()
        self.lock = threading.Lock()

    def advance(self, amount: float) -> None:
        self.done += max(amount, 0)
        self.total += min(amount, 0)

    def __str__(self) -> str:
        rate = self.done / max(time.monotonic() - self.started, 1e-6)
        if not rate:
            return ""
        left = timedelta(seconds=round(max(self.total - self.done, 0) / rate))
        return f"{rate:,.1f} {self.unit}/s, {left} left"


@contextmanager
def _bar(label: str, total: float, unit: str) -> Iterator[Advance]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

    pace = _Pace(total, unit)
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TextColumn("{task.fields[pace]}"),
    )
    with Progress(*columns, console=Console(stderr=True), refresh_per_second=4) as bar:
        task = bar.add_task(label, total=total, pace="")

        def advance(amount: float) -> None:
            with pace.lock:
                pace.advance(amount)
                bar.update(task, total=pace.total, completed=pace.done, pace=str(pace))

        yield advance
        bar.update(task, total=1, completed=1)


@contextmanager
def _lines(label: str, total: float, unit: str) -> Iterator[Advance]:
    """For log files: an early line with the expected time, then one now and then."""
    pace = _Pace(total, unit)
    due = pace.started + _FIRST_LINE_SECONDS

    def advance(amount: float) -> None:
        nonlocal due
        with pace.lock:
            pace.advance(amount)
            if time.monotonic() >= due and 0 < pace.done < pace.total:
                due = time.monotonic() + _LINE_SECONDS
                print(f"{label}: {pace.done / pace.total:.0%}, {pace}", file=sys.stderr)

    yield advance
