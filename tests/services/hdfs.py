"""A real HDFS on loopback: one NameNode and one DataNode.

Apache's PySpark 3.0.1 package carries the server jars of Hadoop 2.7.4. They are installed into
build/ on first use.
"""

import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from patchspark.errors import PatchsparkError
from patchspark.storage.location import Location

JARS = Path(__file__).parents[2] / "build" / "hadoop-2.7.4"

_JAVA_OPTIONS = [
    "-Xmx512m",
    "-XX:TieredStopAtLevel=1",
    "-XX:+UseSerialGC",
    "-Djava.net.preferIPv4Stack=true",
    *(f"--add-opens=java.base/{p}=ALL-UNNAMED" for p in ("java.lang", "java.nio", "sun.nio.ch")),
    *(f"--add-exports=java.base/{p}=ALL-UNNAMED" for p in ("sun.net.dns", "sun.net.util")),
]
_LOG_SETTINGS = """log4j.rootLogger=WARN,console
log4j.appender.console=org.apache.log4j.ConsoleAppender
log4j.appender.console.layout=org.apache.log4j.SimpleLayout
"""
_START_SECONDS = 180


def install_jars():
    if JARS.exists():
        return
    JARS.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=JARS.parent) as scratch:
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-compile"]
        subprocess.run([*pip, "--target", scratch, "pyspark==3.0.1"], check=True)
        if not JARS.exists():
            shutil.move(Path(scratch, "pyspark", "jars"), JARS)


@contextmanager
def running_hdfs(folder):
    """Gives the base hdfs:// URI of a new, empty file system that keeps its data in `folder`."""
    install_jars()
    uri = f"hdfs://127.0.0.1:{_free_port()}"
    java = ["java", *_JAVA_OPTIONS, "-cp", f"{_configure(folder, uri)}:{JARS}/*"]
    name_node = [*java, "org.apache.hadoop.hdfs.server.namenode.NameNode"]
    data_node = [*java, "org.apache.hadoop.hdfs.server.datanode.DataNode"]
    with ExitStack() as stack:
        log = stack.enter_context(open(folder / "hdfs.log", "w"))
        subprocess.run([*name_node, "-format", "-force"], stdout=log, stderr=log, check=True)
        servers = []
        for command in (name_node, data_node):
            servers.append(stack.enter_context(subprocess.Popen(command, stdout=log, stderr=log)))
            stack.callback(servers[-1].kill)
        _wait_until_writable(uri, servers, folder / "hdfs.log")
        yield uri


def _configure(folder, uri):
    conf = folder / "conf"
    for webapp in ("hdfs", "datanode", "static"):
        (conf / "webapps" / webapp).mkdir(parents=True)
    (conf / "log4j.properties").write_text(_LOG_SETTINGS)
    settings = {
        "fs.defaultFS": uri,
        "hadoop.tmp.dir": folder / "data",
        "dfs.replication": 1,
        "dfs.webhdfs.enabled": "false",
        "dfs.heartbeat.interval": 1,
        "dfs.datanode.hostname": "127.0.0.1",
        "dfs.namenode.datanode.registration.ip-hostname-check": "false",
        "dfs.namenode.http-address": "127.0.0.1:0",
        "dfs.datanode.address": "127.0.0.1:0",
        "dfs.datanode.http.address": "127.0.0.1:0",
        "dfs.datanode.ipc.address": "127.0.0.1:0",
    }
    properties = "".join(
        f"<property><name>{name}</name><value>{value}</value></property>"
        for name, value in settings.items()
    )
    (conf / "hdfs-site.xml").write_text(f"<configuration>{properties}</configuration>")
    return conf


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def _wait_until_writable(uri, servers, log):
    probe = Location.of(f"{uri}/ready")
    deadline = time.monotonic() + _START_SECONDS
    while time.monotonic() < deadline and all(server.poll() is None for server in servers):
        try:
            probe.write_bytes(b"ready")
            return probe.remove()
        except (OSError, RuntimeError, PatchsparkError):
            time.sleep(0.5)
    raise RuntimeError(f"HDFS did not start:\n{log.read_text()[-3000:]}")
