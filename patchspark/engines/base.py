"""What every engine offers."""

from collections.abc import Callable, Iterable, Sequence
from typing import Protocol, TypeVar, runtime_checkable

from patchspark.progress import Advance
from patchspark.storage.location import Location

Part = TypeVar("Part")
Result = TypeVar("Result")

Task = Callable[[Part, Advance], Result]
"""Works through one part, reporting progress. It is pickled, and may be run more than once."""


@runtime_checkable
class Engine(Protocol):
    name: str

    @property
    def workers(self) -> int:
        """How many tasks run at once."""

    def require_shared(self, locations: Iterable[Location]) -> None:
        """Refuse local paths that the tasks would not see as the driver does."""

    def map(
        self, task: Task[Part, Result], parts: Sequence[Part], advance: Advance
    ) -> list[Result]:
        """Each part's result, in order. All of them must fit in the driver's memory."""

    def reduce(
        self,
        task: Task[Part, Result],
        parts: Sequence[Part],
        merge: Callable[[Result, Result], Result],
        advance: Advance,
    ) -> Result:
        """The results of one or more parts, merged in any order and any grouping."""
