"""A real YARN: a ResourceManager and two NodeManagers, whose containers run as their OS user."""

import re
from pathlib import Path

from tests.services.hadoop import JARS
from tests.services.network import QUICK_JAVA
from tests.services.spark import SPARK_HOME, Submitter, write_script

NODES = {"large": 3072, "small": 1024}
"""Megabytes. Each has room for one executor, and only `large` for a job's master as well."""

_SETTINGS = {
    "yarn.resourcemanager.hostname": "localhost",
    "yarn.resourcemanager.nodemanagers.heartbeat-interval-ms": 500,
    "yarn.resourcemanager.scheduler.class": (
        "org.apache.hadoop.yarn.server.resourcemanager.scheduler.capacity.CapacityScheduler"
    ),
    "yarn.scheduler.minimum-allocation-mb": 128,
    "yarn.nodemanager.hostname": "localhost",
    "yarn.nodemanager.localizer.address": "localhost:0",
    "yarn.nodemanager.webapp.address": "localhost:0",
    "yarn.nodemanager.log-dirs": "${hadoop.tmp.dir}/logs",
    "yarn.nodemanager.resource.memory-mb": "${memory.${daemon}}",
    "yarn.nodemanager.address": "localhost:${port.${daemon}}",
    **{f"memory.{node}": memory for node, memory in NODES.items()},
    **{f"port.{node}": port for port, node in enumerate(NODES, 8041)},
    # A test must not depend on how full the machine's disk or memory is.
    "yarn.nodemanager.disk-health-checker.enable": "false",
    "yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage": 100,
    "yarn.nodemanager.container-monitor.enabled": "false",
    # Not HADOOP_CONF_DIR: a job must get by on the settings that spark-submit sends with it.
    "yarn.nodemanager.env-whitelist": "JAVA_HOME,PATH,LANG,HADOOP_HOME",
}
_SMALL = {
    "spark.executor.instances": 2,
    "spark.executor.cores": 1,
    "spark.executor.memoryOverhead": "512m",
    "spark.driver.memory": "512m",
    "spark.driver.memoryOverhead": "1536m",
    "spark.yarn.am.memoryOverhead": "1536m",
    "spark.driver.extraJavaOptions": QUICK_JAVA,
    "spark.yarn.am.extraJavaOptions": QUICK_JAVA,
    "spark.yarn.am.waitTime": "600s",
    "spark.yarn.jars": f"local:{SPARK_HOME}/jars/*",
    "spark.yarn.report.interval": "500ms",
}
_QUEUES = {"root.queues": "default", "root.default.capacity": 100, "maximum-am-resource-percent": 1}


def start_yarn(hadoop):
    """A submitter for the new cluster."""
    network = hadoop.network
    home = network.folder.parent / "containers-home"  # Later clusters find compiled kernels here.
    hadoop.configure("yarn", _SETTINGS | {"yarn.nodemanager.user-home-dir": home})
    hadoop.configure("yarn", {f"yarn.scheduler.capacity.{k}": v for k, v in _QUEUES.items()})
    (hadoop.conf / "capacity-scheduler.xml").write_text("<configuration/>")
    source = Path(__file__).with_name("QuickLocalFs.java")
    network.check("javac", "-proc:none", "-cp", f"{JARS}/*", "-d", hadoop.conf, source)
    hadoop.serve("manager", "yarn.server.resourcemanager.ResourceManager", user="yarn")
    for node in NODES:
        start_node(hadoop, node)
    for node in NODES:
        network.wait_for_log(node, "Registered with ResourceManager")
    # What Hadoop's own `yarn application ...` runs.
    write_script(network.folder / "bin" / "yarn", hadoop.command("yarn.client.cli.ApplicationCLI"))
    network.environment["HADOOP_CONF_DIR"] = str(hadoop.conf)
    return Submitter(network, "spark-yarn.conf", _SMALL)


def start_node(hadoop, node):
    local = "-Dfs.AbstractFileSystem.file.impl=org.apache.hadoop.fs.local.QuickLocalFs"
    hadoop.serve(node, "yarn.server.nodemanager.NodeManager", local, user="yarn")


def final_states(hadoop):
    """How each application that has ended did so, in order: SUCCEEDED, FAILED or KILLED."""
    return re.findall(r"ApplicationSummary: .*?finalStatus=(\w+)", hadoop.network.log("manager"))


def container_logs(hadoop):
    """What the latest application's containers printed, without Java's stack traces."""
    applications = list(hadoop.network.folder.glob("data-*/logs/application_*"))
    latest = max((folder.name for folder in applications), default="")
    files = sorted(hadoop.network.folder.glob(f"data-*/logs/{latest}/*/std*"))
    texts = (re.sub(r"\n\tat .*", "", file.read_text(errors="replace")) for file in files)
    return "\n".join(text[-6000:] for text in texts)
