"""What a scan gives: its matches, and an account of the work."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any

import numpy as np

from patchspark.core.search.matches import Matches


@dataclass(frozen=True)
class Tally:
    """What a scan did. It travels in the fold, so a retried task is counted once."""

    images: int = 0
    patches: int = 0
    distances: int = 0
    cut_short: frozenset[int] = frozenset()
    """The numbers of the images on which the deadline struck."""
    decode_seconds: float = 0.0
    build_seconds: float = 0.0
    """Features, and each method's tables. This and its neighbours are summed over all cores."""
    search_seconds: float = 0.0
    finished_at: float = 0.0
    """When the last image was done, in seconds since the epoch."""

    @property
    def core_seconds(self) -> float:
        return self.decode_seconds + self.build_seconds + self.search_seconds

    def phases(self, started: float, ended: float) -> tuple[float, float]:
        """The wall seconds of a scan before its last image was done (map), and after (reduce)."""
        mapped = min(max(self.finished_at, started), ended)  # An executor's clock may be off.
        return mapped - started, ended - mapped

    def __add__(self, other: "Tally") -> "Tally":
        joined: dict[str, Any] = {
            "cut_short": self.cut_short | other.cut_short,
            "finished_at": max(self.finished_at, other.finished_at),
        }
        counted = (f.name for f in fields(self) if f.name not in joined)
        return Tally(**joined, **{n: getattr(self, n) + getattr(other, n) for n in counted})


@dataclass(frozen=True)
class Found:
    matches: Matches
    tally: Tally = field(default_factory=Tally)

    def merge(self, other: "Found") -> "Found":
        return Found(self.matches.merge(other.matches), self.tally + other.tally)

    def to_arrays(self) -> dict[str, Any]:
        tally = np.bytes_(json.dumps(asdict(self.tally), default=_plain))
        return {"distances": self.matches.distances, "places": self.matches.places, "tally": tally}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Found":
        counts = json.loads(arrays["tally"].item())
        tally = Tally(**counts | {"cut_short": frozenset(counts["cut_short"])})
        return cls(Matches(arrays["distances"], arrays["places"]), tally)


def _plain(value: frozenset[int] | np.generic) -> object:
    return sorted(value) if isinstance(value, frozenset) else value.item()
