"""What the verbs return that have no more to give than a summary."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Result:
    summary: dict[str, Any]
    """What `--json` prints."""
