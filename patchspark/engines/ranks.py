"""Runs one function in several cooperating processes, the ranks of a torch process group."""

import logging
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from patchspark.engines.base import Engine
from patchspark.errors import PatchsparkError

RankFunction = Callable[[int], None]
"""Takes the number of cores that it may use. `RANK` and `WORLD_SIZE` tell it who it is."""

_FAILED = "training failed: the ranks' messages above give the cause"


def run_ranks(engine: Engine, function: RankFunction, ranks: int) -> None:
    """On Spark, under `TorchDistributor`; on threads, in this process or under `torchrun`."""
    cores = max(1, engine.workers // ranks)
    if session := getattr(engine, "session", None):
        _run_on_spark(session, function, ranks, cores)
    elif ranks == 1:
        function(cores)
    else:
        _run_here(function, ranks, cores)


def _run_on_spark(session: Any, function: RankFunction, ranks: int, cores: int) -> None:
    from py4j.protocol import Py4JJavaError
    from pyspark.errors import PySparkException
    from pyspark.ml.torch.distributor import TorchDistributor

    master = session.sparkContext.master
    local = master == "local" or master.startswith("local[")
    if not local:
        cores = int(session.conf.get("spark.task.cpus", "1"))
    gpus = session.conf.get(f"spark.{'driver' if local else 'task'}.resource.gpu.amount", "0")

    # Nested, so that it is pickled by value and runs before patchspark can be imported.
    def start(search_path: list[str], pickled: bytes) -> None:
        sys.path.extend(search_path)
        from patchspark.engines.ranks import _enter_rank

        _enter_rank(pickled)

    distributor = TorchDistributor(ranks, local_mode=local, use_gpu=float(gpus) > 0)
    try:
        with _rank_environment(cores):
            distributor.run(start, _SearchPath(not local), pickle.dumps((function, cores)))
    except (RuntimeError, Py4JJavaError, PySparkException) as error:
        raise PatchsparkError(f"{_FAILED} ({str(error).strip().splitlines()[0]})") from error


class _SearchPath:
    """Unpickles as the `sys.path` of the process that starts the rank.

    `--py-files` are on the path of a Spark task but not of the rank that the task starts. On a
    cluster this object is pickled twice, by the driver and then by the task, whose path is wanted.
    """

    def __init__(self, through_task: bool) -> None:
        self._through_task = through_task

    def __reduce__(self) -> tuple[Any, ...]:
        return (_SearchPath, (False,)) if self._through_task else (list, (sys.path,))


def _run_here(function: RankFunction, ranks: int, cores: int) -> None:
    with tempfile.TemporaryDirectory() as folder, _rank_environment(cores):
        job = Path(folder, "job.pickle")
        job.write_bytes(pickle.dumps((function, cores)))
        torchrun = ["-m", "torch.distributed.run", "--standalone", f"--nproc-per-node={ranks}"]
        with subprocess.Popen([sys.executable, *torchrun, "-m", __name__, job], stdout=2) as child:
            try:
                if child.wait():
                    raise PatchsparkError(_FAILED)
            finally:
                # Unlike a kill, this lets torchrun take its ranks down with it.
                child.terminate()


@contextmanager
def _rank_environment(cores: int) -> Iterator[None]:
    """Without these, torchrun warns of its own thread count and holds back the ranks' messages."""
    wanted = {"OMP_NUM_THREADS": str(cores), "PYTHONUNBUFFERED": "1"}
    added = {name: value for name, value in wanted.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            del os.environ[name]


def _enter_rank(pickled: bytes) -> None:
    logger = logging.getLogger("patchspark")
    logger.setLevel(logging.INFO)
    logger.addHandler(logging.StreamHandler())
    function, cores = pickle.loads(pickled)
    function(cores)


if __name__ == "__main__":
    _enter_rank(Path(sys.argv[1]).read_bytes())
