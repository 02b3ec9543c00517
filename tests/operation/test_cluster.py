"""spark-submit against a standalone master, two workers and HDFS.

Neither of the workers' two Pythons has patchspark. `bare` has no libraries at all, and gets them
from `patchspark pack`. `stocked` has the libraries, and gets the package from the driver.
"""

import json
import sysconfig
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import patchspark
from tests.pictures import photo, save
from tests.services.hadoop import Hadoop
from tests.services.hdfs import start_hdfs
from tests.services.network import ROOT, private_network
from tests.services.spark import GPUS, python_without_patchspark, start_standalone, summary_of

PHOTOS = 24
KILLING_FEATURE = """
import os, signal
from pathlib import Path
from pyspark import TaskContext

seen = []

def planes(image):
    notes = Path(NOTES)
    if TaskContext.get():
        (notes / f"gpu-{os.environ['CUDA_VISIBLE_DEVICES']}").touch()
        seen.append(1)
        if len(seen) == 4:
            try:
                (notes / "killed").mkdir()
            except FileExistsError:
                return image
            daemon = Path(f"/proc/{os.getppid()}/stat").read_text()
            executor = int(daemon.rpartition(")")[2].split()[1])
            assert b"ExecutorBackend" in Path(f"/proc/{executor}/cmdline").read_bytes()
            os.kill(executor, signal.SIGKILL)
            os._exit(1)
    return image
"""
RANK_WORK = """
import os, threading

def work(cores):
    return 1 / 0 if os.environ["RANK"] == "1" else threading.Event().wait()
"""
FAILING_RANK = """
from patchspark import PatchsparkError
from patchspark.engines.ranks import run_ranks
from patchspark.engines.start import start_engine
from patchspark.engines.submitted import submitted_driver
from work import work

with submitted_driver(), start_engine("spark") as engine:
    for ranks in (3, 2):
        try:
            run_ranks(engine, work, ranks)
        except PatchsparkError as error:
            print(error)
"""


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    with private_network(tmp_path_factory.mktemp("cluster")) as network:
        yield network


@pytest.fixture(scope="module")
def hdfs(network):
    return start_hdfs(Hadoop(network))


@pytest.fixture(scope="module")
def cluster(network):
    """The jobs are Alice's, and the workers run as somebody else."""
    submitter = start_standalone(network)
    network.environment["HADOOP_USER_NAME"] = "alice"
    return submitter


@pytest.fixture(scope="module")
def bare(network):
    return python_without_patchspark(network.folder / "bare")


@pytest.fixture(scope="module")
def stocked(network):
    installed = Path(sysconfig.get_path("purelib")).iterdir()
    libraries = [path for path in installed if "patchspark" not in path.name]
    return {
        "spark.pyspark.python": python_without_patchspark(network.folder / "stocked", libraries)
    }


@pytest.fixture(scope="module")
def packed(network, bare):
    archive = network.folder / "environment.tar.gz"
    patchspark.pack(archive, python=str(bare))
    python = "./environment/bin/python"
    yield {"spark.archives": f"{archive}#environment", "spark.pyspark.python": python}
    archive.unlink()


@pytest.fixture(scope="module")
def corpus(network, hdfs, cluster, stocked):
    photos = network.folder / "photos"
    for seed in range(PHOTOS):
        save(photo(seed, 60 + 3 * seed, 100), photos / f"{seed}.jpg")
    uri = f"{hdfs}/corpus"
    summary = summary_of(cluster.submit(stocked, "ingest", photos, "--corpus", uri, "--json"))
    assert summary["added"] == len(list(photos.iterdir())) == PHOTOS
    return uri


@pytest.fixture(scope="module")
def search(network, corpus):
    query = save(photo(100), network.folder / "query.png")
    return ["search", query, "--corpus", corpus, "--sample=200", "-k10", "--json"]


def on_threads(cluster, search, output, *options):
    cluster.on_threads(*search, "--output", output, *options)
    return pq.read_table(output / "matches.parquet")


def test_exact_search_in_a_packed_environment_equals_threads(
    cluster, hdfs, packed, search, tmp_path
):
    stored = f"{hdfs}/matches"
    summary = summary_of(cluster.submit(packed, *search, "--output", stored))
    assert (summary["images_searched"], summary["exact"]) == (PHOTOS, True)
    # An update with nothing new is a copy of the result.
    copy = on_threads(cluster, search, tmp_path / "copy", "--since", stored)
    assert json.loads((tmp_path / "copy/run.json").read_text())["summary"]["images_searched"] == 0
    assert copy == on_threads(cluster, search, tmp_path / "threads")


def test_the_papers_settings_run_and_their_deadline_strikes(cluster, stocked, search, tmp_path):
    paper = ["--config", ROOT / "conf" / "paper.toml"]
    hurried = [*paper, "--deadline=1e-9", "--output", tmp_path / "hurried"]
    finished = cluster.submit(stocked, *search, *hurried)
    assert summary_of(finished)["images_cut_short"] == PHOTOS
    assert "The deadline cut the search short" in finished.stderr

    summary = summary_of(cluster.submit(stocked, *search, *paper, "--output", tmp_path / "paper"))
    assert (summary["exact"], summary["images_cut_short"]) == (False, 0)
    options = json.loads((tmp_path / "paper/run.json").read_text())["options"]
    assert (options["method"], options["deadline"], options["max_side"]) == (
        "adaptive-lsh",
        10,
        1024,
    )
    found = pq.read_table(tmp_path / "paper/matches.parquet")
    assert found == on_threads(cluster, search, tmp_path / "threads", *paper)


def test_killing_an_executor_changes_nothing(cluster, stocked, search, tmp_path):
    feature = tmp_path / "killer.py"
    feature.write_text(KILLING_FEATURE.replace("NOTES", repr(str(tmp_path))))
    gpus = {f"spark.{level}.resource.gpu.amount": 1 for level in ("executor", "task")}
    settings = stocked | gpus | {"spark.submit.pyFiles": feature}
    words = [*search, "--feature=killer:planes", "--output", tmp_path / "spark"]
    finished = cluster.submit(settings, *words)
    summary = summary_of(finished)
    assert (tmp_path / "killed").exists() and "Lost executor" in finished.stderr
    assert summary["images_searched"] == PHOTOS
    found = pq.read_table(tmp_path / "spark" / "matches.parquet")
    assert found == on_threads(cluster, search, tmp_path / "threads", "--feature=rgb")
    assert {note.name for note in tmp_path.glob("gpu-*")} == {f"gpu-{gpu}" for gpu in GPUS}


def test_two_ranks_train_one_model(cluster, hdfs, stocked, corpus):
    words = ["aspect", "train", "--corpus", corpus, "--output", f"{hdfs}/model", "--json"]
    words += ["--preset=resnet18", "--from-scratch", "--ranks=2", "--epochs=1", "--batch-size=4"]
    half_a_gpu = {"spark.executor.resource.gpu.amount": 1, "spark.task.resource.gpu.amount": 0.5}
    finished = cluster.submit(stocked | half_a_gpu, *words)
    summary = summary_of(finished)
    assert "Epoch 1 of 1" in finished.stderr
    (epoch,) = summary["history"]
    assert epoch["images"] == summary["images"]
    assert len(epoch["weight_digests"]) == 2 and len(set(epoch["weight_digests"])) == 1


def test_a_ranks_failure_is_named_and_ends_the_other(cluster, stocked, tmp_path):
    (tmp_path / "program.py").write_text(FAILING_RANK)
    (tmp_path / "work.py").write_text(RANK_WORK)
    settings = stocked | {"spark.submit.pyFiles": tmp_path / "work.py"}
    assert cluster.submit(settings, program=tmp_path / "program.py").stdout.splitlines() == [
        "--ranks 3 must all run at once, but the application has room for 2 tasks:"
        " ask for fewer ranks or more executors",
        "training failed in rank 1: ZeroDivisionError: division by zero",
    ]


def test_a_path_that_only_the_driver_sees_is_refused(network, cluster, stocked, corpus):
    # Each process finds its own working folder at this path, as each machine finds its own disk.
    private = "/proc/self/cwd/private"
    before = set(network.folder.iterdir())
    finished = cluster.submit(stocked, "ingest", network.folder / "photos", "--corpus", private)
    assert (finished.returncode, finished.stdout) == (2, "")
    assert f"{private} is on the driver's disk" in finished.stderr
    assert set(network.folder.iterdir()) == before


def test_executors_without_the_libraries_are_told_of_pack(cluster, bare, search, tmp_path):
    finished = cluster.submit({"spark.pyspark.python": bare}, *search, "--output", tmp_path / "out")
    assert finished.returncode == 2
    assert "numba" in finished.stderr and "`patchspark pack`" in finished.stderr
    assert "Traceback" not in finished.stderr and not (tmp_path / "out").exists()
