"""What a Delta log adds up to at one version."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import unquote

from patchspark.corpus.log import Action, LogListing, commit_file, damaged, read_commit
from patchspark.corpus.log_checkpoint import read_checkpoint
from patchspark.errors import DamagedCorpusError
from patchspark.storage.location import Location


@dataclass(frozen=True)
class LogState:
    version: int = -1
    protocol: dict[str, Any] = field(default_factory=dict)
    metadata: dict[str, Any] = field(default_factory=dict)
    files: dict[str, dict] = field(default_factory=dict)
    """The `add` action of each data file that is in the table."""
    dropped: dict[str, dict] = field(default_factory=dict)
    """The `remove` action of each that has left it."""
    transactions: dict[str, dict] = field(default_factory=dict)
    checkpoint: int = 0
    """The version from which a reader must replay the commits."""
    damage: tuple[str, ...] = ()
    """What a lenient replay has passed over."""

    @property
    def properties(self) -> dict[str, str]:
        return self.metadata.get("configuration") or {}

    def after(self, actions: Iterable[Action]) -> "LogState":
        """The next version."""
        copies: dict[str, Any] = {
            name: dict(value) for name, value in vars(self).items() if isinstance(value, dict)
        }
        state = replace(self, version=self.version + 1, **copies)
        state._apply(list(actions))
        return state

    def actions(self) -> list[Action]:
        """Those that make this state from nothing."""
        return [
            {"protocol": self.protocol},
            {"metaData": self.metadata},
            *({"txn": action} for action in self.transactions.values()),
            *({"add": action} for action in self.files.values()),
            *({"remove": action} for action in self.dropped.values()),
        ]

    def _apply(self, actions: list[Action]) -> None:
        def each(kind: str) -> list[dict]:
            return [action[kind] for action in actions if action.get(kind)]

        # A commit that gives a file a deletion vector both removes and adds it.
        for removal in each("remove"):
            self.files.pop(unquote(removal["path"]), None)
            self.dropped[unquote(removal["path"])] = removal
        for addition in each("add"):
            self.dropped.pop(unquote(addition["path"]), None)
            self.files[unquote(addition["path"])] = addition
        self.transactions.update((action["appId"], action) for action in each("txn"))
        for kind, current in (("protocol", self.protocol), ("metaData", self.metadata)):
            for action in each(kind):
                current.clear()
                current.update(action)


def replay(corpus: Location, log: LogListing, version: int, *, lenient: bool = False) -> LogState:
    """The newest sound checkpoint up to `version`, and the commits after it."""
    state, damage = _from_checkpoint(log, version), []
    for number in range(state.version + 1, version + 1):
        try:
            actions = read_commit(corpus, number).actions
            try:
                state._apply(actions)
            except (KeyError, TypeError, ValueError) as error:
                raise damaged(commit_file(corpus, number)) from error
        except DamagedCorpusError:
            if not lenient:
                raise
            damage.append(commit_file(corpus, number).name)
    return replace(state, version=version, damage=(*state.damage, *damage))


def _from_checkpoint(log: LogListing, version: int) -> LogState:
    damage: list[str] = []
    for start in sorted((v for v in log.checkpoints if v <= version), reverse=True):
        state = LogState(start, checkpoint=start, damage=tuple(damage))
        try:
            state._apply(read_checkpoint(log.checkpoints[start]))
        except (DamagedCorpusError, KeyError, TypeError):
            damage.append(log.checkpoints[start][0].name)
        else:
            return state
    return LogState(damage=tuple(damage))
