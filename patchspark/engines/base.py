"""What every engine offers."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from typing import Any, Protocol, TypeVar, runtime_checkable

from patchspark.progress import Advance
from patchspark.storage.location import Location

Part = TypeVar("Part")
Result = TypeVar("Result")

Task = Callable[[Part, Advance], Result]
"""Works through one part, reporting progress. It is pickled, and may be run more than once."""

Step = Callable[[list[Any]], Iterable[tuple[int, Any]]]
"""Takes all the values that share a key, in any order, and yields keys with values."""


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

    def reduce_batches(
        self,
        task: Task[Part, Result],
        batches: Iterable[Sequence[Part]],
        merge: Callable[[Result, Result], Result],
        advance: Advance,
    ) -> Generator[Result, None, None]:
        """What `reduce` gives for each batch, in order, with no pause between batches.

        A batch is drawn only when it is about to start, so it may depend on earlier results.
        Closing the generator stops the work.
        """

    def shuffle(self, parts: Iterable[Any], steps: Sequence[Step], width: int) -> list[Any]:
        """Pass data through steps, regrouping it by key, from 0 to `width` - 1, between them.

        The first step gets each part alone. Parts are drawn one at a time, and only the values
        that the last step yields, in any order, need fit in the driver's memory.
        """


def one_ahead(items: Iterable[Part]) -> Iterator[Part]:
    """Yield each item only after drawing the next, so that work on that one is under way."""
    held: list[Part] = []
    for item in items:
        held.append(item)
        if len(held) > 1:
            yield held.pop(0)
    yield from held
