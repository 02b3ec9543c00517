"""Lets long work say how far it is, without knowing whether anything shows it."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

Advance = Callable[[float], None]
"""Adds an amount to the work done. It may be called from any thread."""

Display = Callable[[str, float, str], AbstractContextManager[Advance]]


@contextmanager
def _hidden(label: str, total: float, unit: str) -> Iterator[Advance]:
    yield lambda amount: None


display: ContextVar[Display] = ContextVar("display", default=_hidden)


def track(label: str, total: float, unit: str) -> AbstractContextManager[Advance]:
    """Show one stage of `total` units for as long as the block runs."""
    return display.get()(label, total, unit)
