"""What the tests on YARN share: photos, a packed environment, and ways to read a job's result."""

import json
import sysconfig
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from patchspark.engines.packing import dependencies
from tests.pictures import photo, save
from tests.services import yarn
from tests.services.spark import python_without_patchspark

ARCHIVE = "hdfs:///patchspark/environment.tar.gz"
"""Where conf/spark-yarn.conf expects it."""

PHOTOS = 24


def save_photos(folder):
    """All differ, but for the last, which is the first as a JPEG."""
    for seed in range(PHOTOS - 1):
        save(photo(seed, 160 + 3 * seed, 240), folder / f"{seed}.png")
    Image.open(folder / "0.png").save(folder / "copy.jpg", quality=85)
    return folder


def pack(submitter, *extras, env=None):
    """Pack for nodes whose Python has nothing but CUDA's libraries, which would add 4 GB."""
    names = [library.name for library in dependencies(extras)]
    cuda = [name for name in names if name.startswith(("nvidia", "cuda", "triton"))]
    installed = Path(sysconfig.get_path("purelib")).glob("nvidia")
    python = python_without_patchspark(submitter.network.folder / "nodes-python", installed)
    options = [f"--extra={extra}" for extra in extras] + [f"--without={name}" for name in cuda]
    submitter.on_threads("pack", "--output", ARCHIVE, "--python", python, *options, env=env)


def succeed(hadoop, finished):
    log = finished.stdout + finished.stderr[-3000:]
    assert finished.returncode == 0, log + yarn.container_logs(hadoop)
    return finished


def read_table(submitter, uri, env=None):
    return pq.read_table(pa.BufferReader(submitter.read(uri, env)))


def read_summary(submitter, folder, env=None):
    return json.loads(submitter.read(f"{folder}/run.json", env))["summary"]
