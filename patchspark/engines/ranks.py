"""Runs one function in several cooperating processes, the ranks of a torch process group."""

import logging
import os
import pickle
import socket
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import as_completed
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

from patchspark.engines.base import Engine
from patchspark.engines.watchdog import in_background
from patchspark.errors import PatchsparkError

logger = logging.getLogger("patchspark.engines.ranks")  # In a rank, this module is __main__.

RankFunction = Callable[[int], None]
"""Takes the number of cores that it may use. `RANK` and `WORLD_SIZE` tell it who it is."""

STORE_VARIABLE = "PATCHSPARK_RANKS_STORE"
"""For ranks on one machine, names the file through which they find each other."""

Process = subprocess.Popen[bytes]


def run_ranks(engine: Engine, function: RankFunction, ranks: int) -> None:
    """On a cluster, each rank is a task's child. Otherwise they run on this machine."""
    cores = max(1, engine.workers // ranks)
    if engine.name == "spark":
        from patchspark.engines.spark import SparkEngine
        from patchspark.engines.spark_ranks import run_on_executors

        if isinstance(engine, SparkEngine) and not engine.is_local:
            return run_on_executors(engine, function, ranks)
    if ranks == 1:
        return function(cores)
    return _run_here(function, ranks, cores)


def _run_here(function: RankFunction, ranks: int, cores: int) -> None:
    """The ranks meet in a file and talk over loopback, so no other machine can reach them."""
    loopback = socket.if_indextoname(1)
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        shared = {
            STORE_VARIABLE: f"{folder}/store",
            "GLOO_SOCKET_IFNAME": loopback,
            "NCCL_SOCKET_IFNAME": loopback,
            "WORLD_SIZE": ranks,
            "LOCAL_WORLD_SIZE": ranks,
        }
        followers = {}
        for rank in range(ranks):
            variables = shared | {"RANK": rank, "LOCAL_RANK": rank}
            process = stack.enter_context(rank_process(function, cores, variables))
            followers[in_background(partial(follow, process, relay))] = rank
        for follower in as_completed(followers):
            if cause := follower.result():
                raise rank_failure(followers[follower], cause)


@contextmanager
def rank_process(
    function: RankFunction, cores: int, variables: Mapping[str, object]
) -> Iterator[Process]:
    """A rank that imports what this process can, and outlives neither it nor the block."""
    environment = {"OMP_NUM_THREADS": cores, **os.environ, **variables}
    environment["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, sys.path))
    process = subprocess.Popen(
        [sys.executable, "-u", "-m", __name__],
        env={name: str(value) for name, value in environment.items()},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,  # Ctrl-C is this process's to handle.
    )
    assert process.stdin
    try:
        with suppress(BrokenPipeError):  # It has failed already, and `follow` will say why.
            pickle.dump((function, cores), process.stdin)
            process.stdin.flush()
        yield process
    finally:
        process.kill()
        process.wait()
        with suppress(BrokenPipeError):
            process.stdin.close()


def follow(process: Process, show: Callable[[str], None]) -> str | None:
    """Show each line that a rank prints. When it ends, give the cause if it failed."""
    assert process.stdout
    last = "it printed nothing"
    with process.stdout as lines:
        for line in lines:
            if text := line.decode(errors="replace").rstrip():
                show(last := text)
    if (status := process.wait()) < 0:
        return f"it was ended by signal {-status}, perhaps for want of memory"
    return last if status else None


def relay(line: str) -> None:
    logger.info("%s", line)


def rank_failure(rank: int, cause: str) -> PatchsparkError:
    return PatchsparkError(f"training failed in rank {rank}: {cause}")


def _be_a_rank() -> None:
    def end_with_parent() -> None:
        os.read(0, 1)
        os._exit(1)

    logging.basicConfig(format="%(message)s")
    logging.getLogger("patchspark").setLevel(logging.INFO)
    try:
        function, cores = pickle.load(sys.stdin.buffer)
        in_background(end_with_parent)
        function(cores)
    except Exception as error:
        if not isinstance(error, PatchsparkError | OSError):
            traceback.print_exc()
        print(" ".join(f"{type(error).__name__}: {error}".split()))
        os._exit(1)  # At once, so that the cause is the last line.


if __name__ == "__main__":
    _be_a_rank()
