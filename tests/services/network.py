"""Where the test servers run: a network of their own that has only loopback, or this machine's."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import pytest

ROOT = Path(__file__).parents[2]
QUICK_JAVA = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
PATIENCE = 1200
"""Seconds that anything may take. Only a failing test waits this long."""

# When the first process of a PID namespace ends, the kernel ends all the others.
_HOLDER = [
    *("unshare", "--map-root-user", "--net", "--uts", "--pid", "--kill-child", "--mount-proc"),
    *("sh", "-c", "ip link set lo up && hostname localhost && echo ready && cat; exit"),
]


class Network:
    """Starts programs in `folder`, with `environment`, where they can reach each other."""

    def __init__(self, folder, stack, entrance=()):
        self.folder, self._stack, self._entrance = folder, stack, entrance
        # Nothing may lead an executor to this Python, this package or this user's credentials.
        dropped = ("PYTHONPATH", "PYSPARK_", "SPARK_", "VIRTUAL_ENV", "HADOOP_", "YARN_", "KRB5")
        self.environment = {k: v for k, v in os.environ.items() if not k.startswith(dropped)}
        self._servers = {}

    def start(self, *command, env=None, **streams):
        """`env` adds to the environment. The program and its children end with the network."""
        process = subprocess.Popen(
            [*self._entrance, *map(str, command)],
            env=self.environment | {name: str(value) for name, value in (env or {}).items()},
            cwd=self.folder,
            **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | streams,
        )
        self._stack.callback(kill, process)
        return process

    def run(self, *command, **settings):
        return finish(self.start(*command, **settings))

    def check(self, *command, **settings):
        """The standard output of a command that must succeed."""
        finished = self.run(*command, **settings)
        assert finished.returncode == 0, f"{finished.stdout}{finished.stderr}"
        return finished.stdout

    def serve(self, name, *command, env=None):
        with open(self.folder / f"{name}.log", "w") as log:
            self._servers[name] = self.start(*command, env=env, stdout=log, stderr=log)

    def crash(self, name):
        """As if the server's machine had lost power."""
        kill(self._servers.pop(name))

    def log(self, name):
        return (self.folder / f"{name}.log").read_text(errors="replace")

    def wait_until(self, condition, *, unless_ended=None):
        """The condition's first true value. Fails at once if a server, or that process, ends."""
        deadline = time.monotonic() + PATIENCE
        while not (value := condition()):
            for name, server in self._servers.items():
                assert server.poll() is None, f"{name} ended:\n{self.log(name)[-5000:]}"
            assert not unless_ended or unless_ended.poll() is None, finish(unless_ended)
            assert time.monotonic() < deadline, f"gave up waiting: see the logs in {self.folder}"
            time.sleep(0.1)
        return value

    def wait_for_log(self, name, text, times=1):
        self.wait_until(lambda: self.log(name).count(text) >= times)


def finish(process):
    out, err = process.communicate(timeout=PATIENCE)
    return subprocess.CompletedProcess(process.args, process.returncode, out, err)


def kill(process):
    if process.poll() is None:
        for member in [process, *psutil.Process(process.pid).children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                member.kill()
        process.wait()


def free_ports(count):
    with ExitStack() as stack:
        listeners = [stack.enter_context(socket.socket()) for _ in range(count)]
        for listener in listeners:
            listener.bind(("127.0.0.1", 0))
        return [listener.getsockname()[1] for listener in listeners]


@contextmanager
def shared_network(folder):
    """For servers that this process talks to. They must bind to loopback themselves."""
    with ExitStack() as stack:
        yield Network(folder, stack)


@contextmanager
def private_network(folder):
    """For servers and ranks that might listen on every interface. Its host is `localhost`."""
    if not all(map(shutil.which, ("unshare", "nsenter", "ip"))):
        pytest.skip("a network namespace needs util-linux and iproute2")
    with ExitStack() as stack:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        holder = stack.enter_context(subprocess.Popen(_HOLDER, **pipes))
        if not holder.stdout.readline():
            pytest.skip("this machine cannot make a loopback-only network namespace")
        (first,) = psutil.Process(holder.pid).children()
        entrance = ["nsenter", f"--target={first.pid}", "--preserve-credentials", f"--wd={folder}"]
        entrance += ["--user", "--net", "--uts", "--pid", "--mount"]
        yield Network(folder, stack, entrance)
