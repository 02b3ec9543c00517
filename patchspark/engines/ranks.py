"""Runs one function in several cooperating processes, the ranks of a torch process group."""

import logging
import os
import pickle
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from patchspark.engines.base import Engine
from patchspark.errors import PatchsparkError

RankFunction = Callable[[int], None]
"""Takes the number of cores that it may use. `RANK` and `WORLD_SIZE` tell it who it is."""

STORE_VARIABLE = "PATCHSPARK_RANKS_STORE"
"""For ranks on one machine, names the file through which they find each other."""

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

    def launch_locally(settings: dict[str, Any], script: str) -> None:
        usual = TorchDistributor._create_torchrun_command(settings, script)
        place = usual.index("--standalone")
        with _private_rendezvous() as private:
            TorchDistributor._execute_command([*usual[:place], *private, *usual[place + 1 :]])

    distributor = TorchDistributor(ranks, local_mode=local, use_gpu=float(gpus) > 0)
    arguments = _SearchPath(not local), pickle.dumps((function, cores))
    try:
        with _rank_environment(cores):
            if local:  # Through the hook by which Spark's own DeepSpeed launcher does the same.
                distributor._run(start, launch_locally, *arguments)
            else:
                distributor.run(start, *arguments)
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
    with (
        tempfile.TemporaryDirectory() as folder,
        _rank_environment(cores),
        _private_rendezvous() as private,
    ):
        job = Path(folder, "job.pickle")
        job.write_bytes(pickle.dumps((function, cores)))
        torchrun = ["-m", "torch.distributed.run", *private, f"--nproc-per-node={ranks}"]
        with subprocess.Popen([sys.executable, *torchrun, "-m", __name__, job], stdout=2) as child:
            try:
                if child.wait():
                    raise PatchsparkError(_FAILED)
            finally:
                # Unlike a kill, this lets torchrun take its ranks down with it.
                child.terminate()


@contextmanager
def _private_rendezvous() -> Iterator[list[str]]:
    """torchrun's options for ranks on this machine that no other machine can reach.

    With `--standalone` it would listen on every interface, and ask nobody who they are.
    """
    loopback = socket.if_indextoname(1)
    with tempfile.TemporaryDirectory() as folder:
        variables = {
            STORE_VARIABLE: f"{folder}/ranks",
            "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1",
            "GLOO_SOCKET_IFNAME": loopback,
            "NCCL_SOCKET_IFNAME": loopback,
        }
        with _environment_defaults(variables):
            yield [
                "--rdzv-backend=c10d",
                "--rdzv-conf=store_type=file",
                f"--rdzv-endpoint={folder}/torchrun",
                "--local-addr=127.0.0.1",
            ]


def _rank_environment(cores: int) -> AbstractContextManager[None]:
    """Without these, torchrun warns of its own thread count and holds back the ranks' messages."""
    return _environment_defaults({"OMP_NUM_THREADS": str(cores), "PYTHONUNBUFFERED": "1"})


@contextmanager
def _environment_defaults(wanted: dict[str, str]) -> Iterator[None]:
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
