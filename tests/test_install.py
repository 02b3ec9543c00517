"""The package works from a clean environment, outside the checkout, with no torch and no Java."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """Runs the installed command. pip builds a wheel from the checkout, and installs that."""
    folder = tmp_path_factory.mktemp("install")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / "venv"], check=True)
    pip = [sys.executable, "-m", "pip", "--python", folder / "venv/bin/python", "install"]
    subprocess.run([*pip, "--quiet", "--no-compile", ROOT], check=True)
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("PYTHON", "PYSPARK", "JAVA"))}
    settings = {"cwd": folder, "env": kept | {"PATH": ""}, "capture_output": True, "text": True}
    return lambda words: subprocess.run(
        [folder / "venv/bin/patchspark", *words.split()], **settings
    )


def test_the_demo_runs_and_a_missing_extra_is_named(installed):
    done = installed("demo --json")
    assert done.returncode == 0, done.stderr
    assert "Java was not found" in done.stderr
    assert Path(json.loads(done.stdout)["report"]).exists()
    photo = "patchspark-demo/reconstruction/reconstruction.png"
    for words, extra in [
        (f"aspect restore {photo} --output a", "aspect"),
        (f"search {photo} --corpus patchspark-demo/demo-corpus --output b --device cuda", "gpu"),
    ]:
        refused = installed(words)
        assert (refused.returncode, f"`{extra}` extra" in refused.stderr) == (2, True)


def test_the_demo_runs_from_a_zipped_package(tmp_path):
    """As under `spark-submit --py-files`."""
    archive = shutil.make_archive(tmp_path / "package", "zip", ROOT, "patchspark")
    script = "import patchspark as p; p.demo('out', engine='threads'); print(p.__file__)"
    settings = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": archive}, "text": True}
    assert subprocess.check_output([sys.executable, "-c", script], **settings).startswith(archive)
    assert (tmp_path / "out/reconstruction/reconstruction.png").exists()
