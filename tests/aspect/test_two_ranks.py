"""Real DistributedDataParallel runs on real photos.

Each run gets a network of its own, so that every port that is open there is the run's.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import patchspark
from patchspark import AspectNetwork
from patchspark.core.aspect.networks import build_network

ISOLATED = [
    *("unshare", "--map-root-user", "--net", "--pid", "--kill-child", "--mount-proc"),
    *("sh", "-c", 'ip link set lo up && "$@"', "sh"),
]
PHOTOS, EPOCHS = 38, 4
# As /proc/net/tcp writes them: a state, and the ends of 127.0.0.1 and ::1.
LISTENING, LOOPBACK = "0A", ("0100007F", "01000000")


@pytest.fixture(scope="module")
def train(shared_data, tmp_path_factory):
    if not shutil.which("unshare") or subprocess.run([*ISOLATED, "true"]).returncode:
        pytest.skip("this machine cannot make a loopback-only network namespace")
    corpus = tmp_path_factory.mktemp("ranks") / "corpus"
    photos = sorted((shared_data / "imagenet1000").iterdir())[::25][:PHOTOS]
    patchspark.ingest(photos, corpus=corpus, engine="threads")
    build_network(AspectNetwork(preset="resnet18"))  # The isolated runs can only read the cache.

    def start(output, *options):
        command = [sys.executable, "-m", "patchspark", "aspect", "train", "--json"]
        command += ["--corpus", corpus, "--output", output, "--preset", "resnet18"]
        command += ["--ranks", "2", "--workers", "2", "--epochs", str(EPOCHS)]
        command += ["--batch-size", "8", "--learning-rate", "0.01", *options]
        return subprocess.Popen(
            [*ISOLATED, *command],
            env=os.environ | {"HF_HUB_OFFLINE": "1"},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    return start


def finish(process):
    out, err = process.communicate(timeout=900)
    assert process.returncode == 0, err
    return json.loads(out), err


@pytest.fixture(scope="module")
def uninterrupted(train, tmp_path_factory):
    output = tmp_path_factory.mktemp("uninterrupted")
    return output, finish(train(output, "--engine", "threads"))[0]


@pytest.fixture(scope="module")
def resumed(train, tmp_path_factory):
    """On Spark: killed after its first epoch, then started again."""
    output = tmp_path_factory.mktemp("resumed")
    with train(output, "--engine", "spark") as process:
        reached = any(line.startswith("Epoch 1 of") for line in process.stderr)
        process.kill()
    assert reached
    assert [path.name for path in output.iterdir()] == [".patchspark-unfinished"]
    summary, messages = finish(train(output, "--engine", "spark"))
    assert "Resuming after epoch" in messages
    assert "Epoch 1 of" not in messages
    return output, summary


def test_the_loss_falls(train, tmp_path):
    """With all photos in one batch. Small ones' norms move the loss as much as learning does."""
    options = ["--batch-size", "19", "--learning-rate", "0.1", "--epochs", "8"]
    summary, _ = finish(train(tmp_path, "--engine", "threads", *options))
    errors = [epoch["train_error"] for epoch in summary["history"]]
    assert errors[-1] < 0.8 * errors[0]


def test_the_ranks_end_every_epoch_with_equal_weights(resumed):
    digests = [epoch["weight_digests"] for epoch in resumed[1]["history"]]
    assert all(first == second for first, second in digests)
    assert len({first for first, _ in digests}) == EPOCHS


def test_no_row_is_lost(resumed):
    summary = resumed[1]
    assert summary["images"] + summary["held_out"] == PHOTOS
    assert summary["images"] % 16, "the shards should be uneven"
    assert [epoch["images"] for epoch in summary["history"]] == [summary["images"]] * EPOCHS


def test_a_resumed_run_equals_an_uninterrupted_one(resumed, uninterrupted):
    first, second = (
        (run[0] / "model.safetensors").read_bytes() for run in (resumed, uninterrupted)
    )
    assert first == second


def test_ranks_on_one_machine_listen_on_loopback_alone(train, tmp_path):
    with train(tmp_path, "--engine", "threads", "--images", "20", "--epochs", "1000") as process:
        assert any(line.startswith("Epoch 1 of") for line in process.stderr)
        tables = (Path(f"/proc/{process.pid}/net/{name}").read_text() for name in ("tcp", "tcp6"))
        sockets = [row.split() for table in tables for row in table.splitlines()[1:]]
        process.kill()
    addresses = {row[1].partition(":")[0] for row in sockets if row[3] == LISTENING}
    assert addresses
    assert all(address.endswith(LOOPBACK) for address in addresses)


def test_a_rank_with_no_row_group_does_not_hang(train, tmp_path):
    summary, _ = finish(train(tmp_path, "--engine", "threads", "--images", "5", "--held-out", "0"))
    assert [epoch["images"] for epoch in summary["history"]] == [5] * EPOCHS
    assert len(set(summary["history"][-1]["weight_digests"])) == 1
