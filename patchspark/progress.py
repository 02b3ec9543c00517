"""Lets long work say how far it is, without knowing whether anything shows it."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

Advance = Callable[[float], None]
"""Adds an amount to the work done, from any thread. A negative one is work that is not needed."""

Display = Callable[[str, float, str], AbstractContextManager[Advance]]

_UNITS = (("days", 86_400), ("hours", 3_600), ("minutes", 60))


@contextmanager
def _hidden(label: str, total: float, unit: str) -> Iterator[Advance]:
    yield lambda amount: None


display: ContextVar[Display] = ContextVar("display", default=_hidden)


def track(label: str, total: float, unit: str) -> AbstractContextManager[Advance]:
    """Show one stage of `total` units for as long as the block runs."""
    return display.get()(label, total, unit)


def duration(seconds: float) -> str:
    for name, size in _UNITS:
        if seconds >= 2 * size:
            return f"{seconds / size:,.1f} {name}"
    return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"


def some_names(names: Iterable[str], most: int = 3) -> str:
    """The first few, and how many more there are."""
    listed = list(names)
    more = f" and {len(listed) - most:,} more" if listed[most:] else ""
    return ", ".join(listed[:most]) + more
