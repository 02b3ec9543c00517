"""Cuts a stream into runs of bounded size: images into row groups, and files into tasks."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")


def runs_within(
    items: Iterable[Item], size_of: Callable[[Item], int], limit: float
) -> Iterator[list[Item]]:
    """Neighbours that together stay within `limit`, unless one alone passes it."""
    run: list[Item] = []
    total = 0
    for item in items:
        if run and total + size_of(item) > limit:
            yield run
            run, total = [], 0
        run.append(item)
        total += size_of(item)
    if run:
        yield run
