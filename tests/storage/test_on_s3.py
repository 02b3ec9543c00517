"""Runs tests/s3 against MinIO, in a network namespace that has only loopback."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
MINIO = ROOT / "build" / "minio"
ISOLATED = [
    *("unshare", "--map-root-user", "--net", "--pid", "--kill-child", "--mount-proc"),
    *("sh", "-c", 'ip link set lo up && exec "$@"', "sh"),
]


def test_a_real_object_store(tmp_path):
    if not all(map(shutil.which, ("unshare", "ip", "micromamba"))):
        pytest.skip("needs unshare, ip and micromamba")
    if not (MINIO / "bin" / "minio").exists():
        install = ["create", "--quiet", "--yes", "--prefix", MINIO, "-c", "conda-forge"]
        subprocess.run(["micromamba", *install, "minio-server"], check=True)
    tests = [sys.executable, "-m", "pytest", "-q", f"--basetemp={tmp_path}", "tests/s3"]
    done = subprocess.run(
        [*ISOLATED, *tests],
        cwd=ROOT,
        env=os.environ | {"PATCHSPARK_MINIO": str(MINIO / "bin" / "minio")},
        capture_output=True,
        text=True,
        timeout=1200,
    )
    assert done.returncode == 0, done.stdout[-20_000:] + done.stderr[-2000:]
