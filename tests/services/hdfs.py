"""A real HDFS on loopback, with one DataNode. Its superuser is `hdfs`."""

import shutil
from contextlib import contextmanager

from tests.services.hadoop import Hadoop
from tests.services.network import free_ports, shared_network

SERVICE = "photos"
"""The name by which clients know a pair of NameNodes."""

_NAME_NODE = "hdfs.server.namenode.NameNode"
_SETTINGS = {
    "dfs.replication": 1,
    "dfs.heartbeat.interval": "1s",
    "dfs.namenode.safemode.extension": 0,
    "dfs.namenode.resource.du.reserved": 0,
    "dfs.namenode.redundancy.considerLoad": "false",
    "dfs.datanode.hostname": "localhost",
    "dfs.datanode.address": "127.0.0.1:0",
    "dfs.datanode.http.address": "127.0.0.1:0",
    "dfs.datanode.ipc.address": "127.0.0.1:0",
}


@contextmanager
def running_hdfs(folder):
    """The hdfs:// URI of a new, empty file system that this process can reach and write to."""
    with shared_network(folder) as network:
        yield start_hdfs(Hadoop(network))


def start_hdfs(hadoop):
    """Start one NameNode, and give its URI. As in /tmp, anyone may make a folder at the top."""
    uri = f"hdfs://127.0.0.1:{free_ports(1)[0]}"
    hadoop.configure("core", {"fs.defaultFS": uri})
    hadoop.configure("hdfs", _SETTINGS | {"dfs.namenode.http-address": "127.0.0.1:0"})
    _start(hadoop, ["namenode"])
    _open_to_all(hadoop)
    return uri


def start_hdfs_pair(hadoop):
    """The same with two NameNodes, of which `first` is active and `second` stands by."""
    uri, names = f"hdfs://{SERVICE}", ["first", "second"]
    edits = hadoop.network.folder / "edits"
    edits.mkdir()
    settings = {
        "dfs.nameservices": SERVICE,
        f"dfs.ha.namenodes.{SERVICE}": ",".join(names),
        "dfs.ha.namenode.id": "${daemon}",
        "dfs.namenode.shared.edits.dir": edits.as_uri(),
        f"dfs.client.failover.proxy.provider.{SERVICE}": (
            "org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider"
        ),
    }
    ports = iter(free_ports(4))
    for name in names:
        for kind in ("rpc", "http"):
            settings[f"dfs.namenode.{kind}-address.{SERVICE}.{name}"] = f"localhost:{next(ports)}"
    hadoop.configure("core", {"fs.defaultFS": uri})
    hadoop.configure("hdfs", _SETTINGS | settings)
    _start(hadoop, names)
    make_active(hadoop, "first")
    _open_to_all(hadoop)
    return uri


def start_name_node(hadoop, name):
    hadoop.serve(name, _NAME_NODE, user="hdfs")


def wait_for_name_node(hadoop, name):
    hadoop.network.wait_for_log(name, "from datanode")  # Its first report of blocks.


def make_active(hadoop, name):
    hadoop.administer("hdfs.tools.DFSHAAdmin", "-transitionToActive", "--forceactive", name)


def _start(hadoop, names):
    network, (first, *others) = hadoop.network, names
    formatting = hadoop.command(_NAME_NODE, "-format", "-force", daemon=first)
    network.check(*formatting, env={"HADOOP_USER_NAME": "hdfs"})
    for name in others:
        shutil.copytree(network.folder / f"data-{first}", network.folder / f"data-{name}")
    for name in names:
        start_name_node(hadoop, name)
    hadoop.serve("datanode", "hdfs.server.datanode.DataNode", user="hdfs")
    for name in names:
        wait_for_name_node(hadoop, name)


def _open_to_all(hadoop):
    hadoop.administer("fs.FsShell", "-chmod", "1777", "/")
