"""spark-submit, and a real standalone master with two workers to give it."""

import json
import re
import shlex
import subprocess
import sys
import venv
from pathlib import Path

import pyspark

from tests.services.network import QUICK_JAVA, ROOT, finish

SPARK_HOME = Path(pyspark.__file__).parent
MASTER = "spark://127.0.0.1:7077"
GPUS = ("3", "5")
"""The address of the make-believe GPU that each worker offers."""

SPARK_ENVIRONMENT = {
    "SPARK_HOME": str(SPARK_HOME),
    "SPARK_LOCAL_IP": "127.0.0.1",
    "SPARK_SUBMIT_OPTS": QUICK_JAVA,
    "SPARK_DAEMON_JAVA_OPTS": QUICK_JAVA,
}
_TWO_SMALL_EXECUTORS = {
    "spark.executor.memory": "512m",
    "spark.executor.extraJavaOptions": QUICK_JAVA,
    "spark.ui.enabled": "false",
    "spark.scheduler.minRegisteredResourcesRatio": 1,
    "spark.scheduler.maxRegisteredResourcesWaitingTime": "600s",
}


class Submitter:
    """`spark-submit jobs/submit.py` with a file that we ship, scaled down by `settings`."""

    def __init__(self, network, conf, settings):
        self.network, self.conf = network, ROOT / "conf" / conf
        # This checkout comes first for the driver, without the executors hearing of it.
        launch = ["sh", "-c", 'PYTHONPATH="$0${PYTHONPATH:+:$PYTHONPATH}" exec "$@"', ROOT]
        self.python = write_script(network.folder / "bin" / "driver", [*launch, sys.executable])
        self.settings = _TWO_SMALL_EXECUTORS | settings
        network.environment |= SPARK_ENVIRONMENT

    def start(self, settings, *words, env=None, program=ROOT / "jobs" / "submit.py"):
        settings = self.settings | settings
        if settings.get("spark.submit.deployMode") == "client":
            settings["spark.pyspark.driver.python"] = self.python
        return self.network.start(
            *(SPARK_HOME / "bin" / "spark-submit", "--properties-file", self.conf),
            *(f"--conf={name}={value}" for name, value in settings.items()),
            *(program, *words),
            env=env,
        )

    def submit(self, settings, *words, **options):
        return finish(self.start(settings, *words, **options))

    def write_defaults(self, file, settings):
        """The same settings as one file, for a scheduler."""
        lines = [f"{name} {value}\n" for name, value in (self.settings | settings).items()]
        file.write_text(self.conf.read_text() + "".join(lines))
        return file

    def on_threads(self, *words, env=None):
        """The summary of a verb that runs beside the cluster."""
        command = [self.python, "-m", "patchspark", *words, "--engine=threads", "--json"]
        return summary_of(self.network.run(*command, env=env))

    def read(self, uri, env=None, python=None):
        """The bytes of a file that only the cluster's network can reach."""
        script = "import sys; from patchspark.storage.location import Location as L;"
        script += "print(L.of(sys.argv[1]).read_bytes().hex())"
        return bytes.fromhex(self.network.check(python or self.python, "-c", script, uri, env=env))


def summary_of(finished):
    """Standard output must be the summary and nothing else."""
    assert finished.returncode == 0, finished.stdout + re.sub(r"\n\tat .*", "", finished.stderr)
    return json.loads(finished.stdout)


def write_script(file, command):
    file.parent.mkdir(exist_ok=True)
    file.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n')
    file.chmod(0o755)
    return file


def python_without_patchspark(folder, libraries=()):
    """`libraries` are the only entries of its site-packages."""
    venv.create(folder, symlinks=True)
    (packages,) = folder.glob("lib/*/site-packages")
    for library in libraries:
        (packages / library.name).symlink_to(library)
    python = folder / "bin" / "python"
    assert subprocess.run([python, "-Ic", "import patchspark"], capture_output=True).returncode
    return python


def start_standalone(network):
    """A submitter for the new cluster."""
    settings = {"spark.master": MASTER, "spark.submit.deployMode": "client", "spark.cores.max": 2}
    submitter = Submitter(network, "spark-standalone.conf", settings)

    def serve(name, role, *arguments, options=""):
        command = [SPARK_HOME / "bin" / "spark-class", f"org.apache.spark.deploy.{role}"]
        variables = {"SPARK_WORKER_OPTS": options, "SPARK_LOCAL_DIRS": network.folder / name}
        network.serve(name, *command, "--host", "127.0.0.1", *arguments, env=variables)

    serve("master", "master.Master")
    network.wait_for_log("master", "I have been elected leader")
    for gpu in GPUS:
        offer = {"id": {"componentName": "spark.worker", "resourceName": "gpu"}}
        resources = network.folder / f"gpu-{gpu}.json"
        resources.write_text(json.dumps([offer | {"addresses": [gpu]}]))
        serve(
            f"worker-{gpu}",
            "worker.Worker",
            *("--cores", "1", "--memory", "1g", "--work-dir", network.folder / gpu, MASTER),
            options="-Dspark.worker.resource.gpu.amount=1"
            f" -Dspark.worker.resourcesFile={resources}",
        )
    network.wait_for_log("master", "Registering worker", len(GPUS))
    return submitter
