"""HDFS with two NameNodes, and YARN, which accept only Kerberos and encrypt what they send.

Only the submitter has a ticket. Containers get by on the tokens that Spark obtains with it.
"""

import shutil
from hashlib import sha256
from itertools import product
from subprocess import PIPE

import pyarrow.parquet as pq
import pytest

from tests.clusters.jobs import read_summary, read_table, save_photos, succeed
from tests.pictures import photo, save
from tests.services import hdfs, versions, yarn
from tests.services.hadoop import Hadoop
from tests.services.kerberos import REALM, USER, Realm
from tests.services.network import PATIENCE, finish, private_network

pytestmark = pytest.mark.slow

INBOX = 600
UPLOAD = """
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from patchspark.storage.location import Location

def upload(file):
    (Location.of(sys.argv[2]) / file.name).write_bytes(file.read_bytes())

list(ThreadPoolExecutor(16).map(upload, Path(sys.argv[1]).iterdir()))
"""
SLOW_WRITE = """
import sys
from patchspark.storage.location import Location

with Location.of(sys.argv[1]).create() as stream:
    stream.write(b"a" * 500_000)
    print("half", flush=True)
    input()
    stream.write(b"b" * 500_000)
"""


class SecureCluster:
    def __init__(self, network):
        self.network, self.hadoop = network, Hadoop(network)
        self.realm = Realm(self.hadoop)
        hdfs.start_hdfs_pair(self.hadoop)
        self.active, self.standby = "first", "second"
        self.spark = yarn.start_yarn(self.hadoop)
        network.environment["SPARK_SUBMIT_OPTS"] += f" {self.realm.java_option}"
        self.ticket = self.realm.log_in(USER)
        # No archive: Java would take minutes to decrypt it.
        python = {"spark.yarn.dist.archives": "", "spark.pyspark.python": self.spark.python}
        self.spark.settings |= python

    def run(self, *words):
        return self.spark.on_threads(*words, env=self.ticket)

    def fail_over(self):
        """Crash the active NameNode, promote the other, and bring the first back to stand by."""
        self.network.crash(self.active)
        hdfs.make_active(self.hadoop, self.standby)
        self.active, self.standby = self.standby, self.active
        hdfs.start_name_node(self.hadoop, self.standby)
        hdfs.wait_for_name_node(self.hadoop, self.standby)

    def count_logged(self, text):
        """By the active NameNode."""
        return self.network.log(self.active).count(text)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with private_network(tmp_path_factory.mktemp("kerberos")) as network:
        yield SecureCluster(network)


@pytest.fixture(scope="module")
def inbox(cluster):
    """The digests of the photos in hdfs:///inbox."""
    folder = cluster.network.folder / "inbox"
    for seed in range(INBOX):
        save(photo(seed), folder / f"{seed}.png")
    upload = [cluster.spark.python, "-c", UPLOAD, folder, "hdfs:///inbox"]
    cluster.network.check(*upload, env=cluster.ticket)
    return digests(folder)


@pytest.fixture(scope="module")
def pythons(cluster):
    """With the present HDFS client, and with the oldest that we allow."""
    return [cluster.spark.python, versions.oldest() / "bin" / "python"]


def digests(folder):
    return sorted(sha256(file.read_bytes()).hexdigest() for file in folder.rglob("*.png"))


def test_without_a_ticket_one_line_says_so(cluster):
    command = [cluster.spark.python, "-m", "patchspark", "info", "--corpus", "hdfs:///corpus"]
    refused = cluster.network.run(*command)
    assert (refused.returncode, refused.stderr.count("\n")) == (1, 1), refused.stderr
    assert "kinit" in refused.stderr


def test_a_token_serves_for_a_name_node_known_by_its_host(cluster, inbox, pythons, tmp_path):
    """As on a cluster that has only one."""
    address = cluster.hadoop.setting("hdfs", f"dfs.namenode.rpc-address.photos.{cluster.active}")
    service, tokens = f"hdfs://{address}", tmp_path / "tokens"
    fetch = cluster.hadoop.command("security.token.DtUtilShell", "get", service, tokens)
    cluster.network.check(*fetch, env=cluster.ticket)
    site = (cluster.hadoop.conf / "core-site.xml").read_text().replace("hdfs://photos", service)
    (tmp_path / "core-site.xml").write_text(site)
    shutil.copy(cluster.hadoop.conf / "hdfs-site.xml", tmp_path)
    container = {"HADOOP_TOKEN_FILE_LOCATION": tokens, "HADOOP_CONF_DIR": tmp_path}
    for python, start in product(pythons, [service, "hdfs://"]):
        content = cluster.spark.read(f"{start}/inbox/0.png", container, python)
        assert sha256(content).hexdigest() in inbox


def test_a_search_with_a_keytab_equals_threads(cluster, tmp_path):
    cluster.run("ingest", save_photos(tmp_path / "photos"), "--corpus", "hdfs:///corpus")
    search = ["search", save(photo(100), tmp_path / "query.png"), "--corpus", "hdfs:///corpus"]
    settings = {
        "spark.submit.deployMode": "client",
        "spark.kerberos.principal": f"{USER}@{REALM}",
        "spark.kerberos.keytab": cluster.realm.keytab(USER),
    }
    succeed(cluster.hadoop, cluster.spark.submit(settings, *search, "--output", "hdfs:///found"))
    cluster.run(*search, "--output", tmp_path / "threads")
    found = read_table(cluster.spark, "hdfs:///found/matches.parquet", cluster.ticket)
    assert found == pq.read_table(tmp_path / "threads" / "matches.parquet")


def test_a_file_that_is_open_outlasts_a_failover(cluster, pythons):
    writers = {}
    for number, python in enumerate(pythons):
        file, settings = f"hdfs:///written/{number}", {"env": cluster.ticket, "stdin": PIPE}
        writers[file] = cluster.network.start(python, "-c", SLOW_WRITE, file, **settings)
        assert writers[file].stdout.readline() == "half\n", finish(writers[file])
    cluster.fail_over()
    for file, writer in writers.items():
        assert writer.communicate("\n", PATIENCE) == ("", "")
        assert cluster.spark.read(file, cluster.ticket) == b"a" * 500_000 + b"b" * 500_000


def test_an_ingest_on_yarn_outlasts_a_failover(cluster, inbox, tmp_path):
    words = ["collect", "hdfs:///inbox", "--corpus", "hdfs:///large", "--output", "hdfs:///night"]
    reads = cluster.count_logged("open\tsrc=/inbox/")
    job = cluster.spark.start({}, *words, env=cluster.ticket)
    cluster.network.wait_until(
        lambda: cluster.count_logged("open\tsrc=/inbox/") > reads, unless_ended=job
    )
    cluster.fail_over()
    succeed(cluster.hadoop, finish(job))
    assert cluster.count_logged("dst=/large/_delta_log/"), "it should commit after the failover"
    summary = read_summary(cluster.spark, "hdfs:///night", cluster.ticket)
    assert (summary["added"], summary["duplicates"], summary["failed"]) == (INBOX, 0, 0)
    cluster.run("export", "--corpus", "hdfs:///large", "--output", tmp_path)
    assert digests(tmp_path) == inbox
