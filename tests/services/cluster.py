"""A real standalone Spark cluster and HDFS, in a network namespace that has only loopback.

Training needs the namespace, because torchrun listens on every interface. Run as a module, this
file is the process that holds the servers; `running_cluster` starts it and gives a way in.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import pyspark

from tests.services.hdfs import install_jars, running_hdfs

ROOT = Path(__file__).parents[2]
SPARK_HOME = Path(pyspark.__file__).parent
MASTER = "spark://127.0.0.1:7077"
QUICK_JAVA = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
GPUS = ("3", "5")
"""The address of the make-believe GPU that each worker offers."""

# When the first process of a PID namespace ends, the kernel ends all the others.
_ISOLATED = [
    *("unshare", "--map-root-user", "--net", "--pid", "--kill-child", "--mount-proc"),
    *("sh", "-c", 'ip link set lo up && exec "$@"', "sh"),
]
_START_SECONDS = 240


def can_isolate():
    tools = all(map(shutil.which, ("unshare", "nsenter", "ip")))
    return tools and not subprocess.run([*_ISOLATED, "true"], capture_output=True).returncode


def spark_environment():
    """For spark-submit: nothing in it leads an executor to this Python or this package."""
    dropped = ("PYTHONPATH", "PYSPARK_", "SPARK_", "VIRTUAL_ENV")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(dropped)}
    return kept | {
        "SPARK_HOME": str(SPARK_HOME),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_SUBMIT_OPTS": QUICK_JAVA,
        "SPARK_DAEMON_JAVA_OPTS": QUICK_JAVA,
    }


@dataclass(frozen=True)
class Cluster:
    hdfs: str
    folder: Path
    holder: int

    def run(self, *command):
        """Run a command where it can reach the servers."""
        enter = ["nsenter", f"--target={self.holder}", "--user", "--net", "--preserve-credentials"]
        return subprocess.run(
            [*enter, *map(str, command)],
            env=spark_environment(),
            cwd=self.folder,
            capture_output=True,
            text=True,
            timeout=900,
        )

    def submit(self, settings, *words):
        """`spark-submit jobs/submit.py`, with the shipped defaults and these settings."""
        settings = {
            "spark.pyspark.driver.python": sys.executable,
            "spark.executor.memory": "512m",
            "spark.executor.extraJavaOptions": QUICK_JAVA,
            "spark.ui.enabled": "false",
            "spark.cores.max": 2,
            "spark.scheduler.minRegisteredResourcesRatio": 1,
            "spark.scheduler.maxRegisteredResourcesWaitingTime": "180s",
            **settings,
        }
        return self.run(
            SPARK_HOME / "bin" / "spark-submit",
            *("--master", MASTER, "--properties-file", ROOT / "conf" / "spark-standalone.conf"),
            *(f"--conf={name}={value}" for name, value in settings.items()),
            ROOT / "jobs" / "submit.py",
            *words,
        )


@contextmanager
def running_cluster(folder):
    install_jars()  # While there is a network.
    command = [*_ISOLATED, sys.executable, "-m", "tests.services.cluster", folder]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=ROOT, env=spark_environment(), **pipes) as holder:
        try:
            hdfs = holder.stdout.readline().strip()
            assert hdfs, f"the cluster did not start: see the logs in {folder}"
            yield Cluster(hdfs, folder, holder.pid)
        finally:
            holder.kill()


def _serve(folder):
    with ExitStack() as stack:

        def start(name, role, *arguments, options=""):
            log = stack.enter_context(open(folder / f"{name}.log", "w"))
            command = [SPARK_HOME / "bin" / "spark-class", f"org.apache.spark.deploy.{role}"]
            settings = {"SPARK_WORKER_OPTS": options, "SPARK_LOCAL_DIRS": str(folder / name)}
            command += ["--host", "127.0.0.1", *arguments]
            subprocess.Popen(command, stdout=log, stderr=log, env=os.environ | settings, cwd=folder)

        start("master", "master.Master")
        for gpu in GPUS:
            offer = {"id": {"componentName": "spark.worker", "resourceName": "gpu"}}
            resources = folder / f"gpu-{gpu}.json"
            resources.write_text(json.dumps([offer | {"addresses": [gpu]}]))
            start(
                f"worker-{gpu}",
                "worker.Worker",
                *("--cores", "1", "--memory", "1g", "--work-dir", folder / f"work-{gpu}", MASTER),
                options="-Dspark.worker.resource.gpu.amount=1"
                f" -Dspark.worker.resourcesFile={resources}",
            )
        (folder / "hdfs").mkdir()
        hdfs = stack.enter_context(running_hdfs(folder / "hdfs"))
        deadline = time.monotonic() + _START_SECONDS
        while (folder / "master.log").read_text().count("Registering worker") < len(GPUS):
            assert time.monotonic() < deadline, "the workers did not register"
            time.sleep(0.2)
        print(hdfs, flush=True)
        sys.stdin.read()


if __name__ == "__main__":
    _serve(Path(sys.argv[1]))
