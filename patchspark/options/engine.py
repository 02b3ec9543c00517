"""Where the work runs."""

import os
from dataclasses import dataclass

from patchspark.errors import InputError
from patchspark.options.fields import Options, option


@dataclass(frozen=True, kw_only=True)
class EngineOptions(Options):
    """Which engine runs the folds, and on how many cores."""

    engine: str | None = option(
        None,
        "threads, in this process, or spark (default: spark under spark-submit or --master)",
        choices=("spark", "threads"),
    )
    master: str | None = option(None, "the Spark master (default: local mode)", metavar="URL")
    workers: int | None = option(None, "local cores to use (default: all)", metavar="N", minimum=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.engine == "threads" and self.master:
            raise InputError("--master needs the spark engine: drop it, or drop --engine threads")

    @property
    def cores(self) -> int:
        """The number of local cores to use."""
        if self.workers:
            return self.workers
        if hasattr(os, "sched_getaffinity"):
            return len(os.sched_getaffinity(0))
        return os.cpu_count() or 1
