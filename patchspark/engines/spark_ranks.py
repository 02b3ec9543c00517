"""Ranks on a cluster: a Spark task starts each, and reports to the driver over a connection.

Spark's barrier stages would also start tasks together, but they refuse dynamic allocation. Ordinary
tasks that wait for each other make Spark ask for the executors that they need.
"""

import json
import os
import queue
import secrets
import socket
import time
from collections.abc import Iterator
from concurrent.futures import wait
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from multiprocessing import AuthenticationError
from multiprocessing.connection import Connection, answer_challenge, deliver_challenge
from typing import Any

from patchspark.engines.jobs import job_group
from patchspark.engines.ranks import (
    RankFunction,
    follow,
    logger,
    rank_failure,
    rank_process,
    relay,
)
from patchspark.engines.spark import SparkEngine, claim_gpus
from patchspark.engines.watchdog import in_background
from patchspark.errors import InputError, PatchsparkError

_GATHERING_SECONDS = 1800
"""How long the ranks that have started may hold their cores while they wait for the others."""

_PARTING_SECONDS = 10
"""How long tasks get to end by themselves. Cancelling them would kill their Python workers."""


@dataclass(frozen=True)
class _Link:
    """One end of a connection. It carries JSON, once both ends have shown that they know a key."""

    connection: Connection

    @classmethod
    def over(cls, connected: socket.socket, key: bytes, *, is_driver: bool) -> "_Link":
        connection = Connection(connected.detach())
        steps = [deliver_challenge, answer_challenge]
        for step in steps if is_driver else reversed(steps):
            step(connection, key)
        return cls(connection)

    def send(self, **message: Any) -> None:
        self.connection.send_bytes(json.dumps(message).encode())

    def receive(self) -> dict[str, Any]:
        """The next message, or an empty one if the other end has gone."""
        with suppress(EOFError, OSError):
            return dict(json.loads(self.connection.recv_bytes()))
        return {}


_Events = queue.SimpleQueue[tuple[_Link | None, dict[str, Any]]]
"""Messages with their senders. `None` sends one when the Spark job has ended."""


def run_on_executors(engine: SparkEngine, function: RankFunction, ranks: int) -> None:
    if ranks > engine.workers and not engine.is_dynamic:
        raise InputError(
            f"--ranks {ranks} must all run at once, but the application has room for"
            f" {engine.workers} tasks: ask for fewer ranks or more executors"
        )
    context, key = engine.session.sparkContext, secrets.token_bytes(32)
    host = engine.setting("driver.host")
    cores = max(1, int(float(engine.setting("task.cpus", 1))))
    events: _Events = queue.SimpleQueue()
    with job_group(context) as submit:
        with _listening(engine.setting("driver.bindAddress", host), key, events) as port:
            task = partial(_host_rank, function, cores, (host, port), key)
            job = submit(context.parallelize(range(ranks), ranks).map(task).collect)
            job.add_done_callback(lambda _: events.put((None, {})))
            if not _supervise(events, ranks):
                job.result()
                raise PatchsparkError("training failed: its tasks ended before their ranks did")
        wait([job], _PARTING_SECONDS)


def _supervise(events: _Events, ranks: int) -> bool:
    """Start the ranks once all have a task, and see them to their end. False if Spark ends first.

    A task that repeats a started rank, as Spark's retries and speculation do, gets no answer.
    """
    joined: dict[_Link, dict[str, Any]] = {}
    deadline: float | None = None
    started, finished = False, 0
    while finished < ranks:
        try:
            patience = None if started or not deadline else max(0, deadline - time.monotonic())
            link, message = events.get(timeout=patience)
        except queue.Empty:
            raise PatchsparkError(
                f"after {_GATHERING_SECONDS // 60} minutes the cluster had room for only"
                f" {len(joined)} of {ranks} ranks: ask for fewer, or for more executors"
            ) from None
        if link is None:
            return False
        if "host" in message and not started:
            deadline = deadline or time.monotonic() + _GATHERING_SECONDS
            joined = {k: v for k, v in joined.items() if v["rank"] != message["rank"]}
            joined[link] = message
            if started := len(joined) == ranks:
                _start(joined)
        elif link not in joined:
            continue
        elif "line" in message:
            relay(message["line"])
        elif not started:
            del joined[link]
        elif cause := message.get("failure", "its executor was lost; run again to resume"):
            raise rank_failure(joined[link]["rank"], cause)
        else:
            del joined[link]
            finished += 1
    return True


def _start(joined: dict[_Link, dict[str, Any]]) -> None:
    """Tell each task what torchrun would tell its rank."""
    tasks = sorted(joined.values(), key=lambda task: task["rank"])
    for link, task in joined.items():
        sharing = [other for other in tasks if other["devices"] == task["devices"]]
        if task["gpus"] and len(sharing) > task["gpus"] and task is sharing[0]:
            logger.warning(
                "Ranks cannot share a GPU, so training uses CPUs:"
                " set spark.task.resource.gpu.amount to 1."
            )
        with suppress(OSError):  # The loss of the task is already among the events.
            link.send(
                MASTER_ADDR=tasks[0]["host"],
                MASTER_PORT=tasks[0]["port"],
                RANK=task["rank"],
                WORLD_SIZE=len(tasks),
                LOCAL_RANK=sharing.index(task),
                LOCAL_WORLD_SIZE=len(sharing),
            )


@contextmanager
def _listening(host: str, key: bytes, events: _Events) -> Iterator[int]:
    """The port at which tasks reach the driver. They are cut off when the block ends."""

    def read(connected: socket.socket) -> None:
        with suppress(AuthenticationError, EOFError, OSError):
            link = _Link.over(connected, key, is_driver=True)
            while message := link.receive():
                events.put((link, message))
            events.put((link, {}))

    def hang_up(connected: socket.socket) -> None:
        with connected, suppress(OSError):
            connected.shutdown(socket.SHUT_RDWR)

    def accept() -> None:
        while True:
            connected, _ = server.accept()
            stack.callback(hang_up, connected.dup())
            in_background(partial(read, connected))

    with ExitStack() as stack:
        family, *_, address = socket.getaddrinfo(host.strip("[]"), 0, type=socket.SOCK_STREAM)[0]
        server = socket.create_server(address, family=family)
        stack.callback(hang_up, server)
        in_background(accept)
        yield server.getsockname()[1]


def _host_rank(
    function: RankFunction, cores: int, driver: tuple[str, int], key: bytes, rank: int
) -> None:
    """A task. Only the driver decides what a failure means, so Spark is not told of a rank's."""
    connected = socket.create_connection((driver[0].strip("[]"), driver[1]))
    host, gpus = connected.getsockname()[0], claim_gpus()
    # GPUs are numbered within an executor, and each executor has a working folder of its own.
    devices = [host, os.getcwd(), gpus] if gpus else [host]
    with socket.create_server((host, 0), family=connected.family) as spare:
        link = _Link.over(connected, key, is_driver=False)
        link.send(
            rank=rank, host=host, port=spare.getsockname()[1], devices=devices, gpus=len(gpus)
        )
        variables = link.receive()
    if not variables:
        return
    with rank_process(function, cores, variables) as process, suppress(ConnectionError):
        hung_up = in_background(link.receive)
        hung_up.add_done_callback(lambda _: process.kill())
        link.send(failure=follow(process, lambda line: link.send(line=line)))
        hung_up.result()  # Were this task to end early, Spark might speculate on the others.
