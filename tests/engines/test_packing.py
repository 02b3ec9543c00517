import os
import shutil
import subprocess
import sys
import tarfile
from importlib import metadata

import pytest

from patchspark.engines import packing
from patchspark.engines.executors import _CACHE_LOCATORS
from tests.services.spark import python_without_patchspark


def names(extras, without=()):
    libraries = packing.dependencies(extras, without)
    return {library.name.lower().replace("-", "_") for library in libraries}


def test_only_what_is_needed_is_packed_and_never_pyspark():
    assert {"numba", "llvmlite", "pyarrow"} <= names(())
    assert not {"pyspark", "py4j", "torch", "pytest"} & names(())


def test_an_extra_brings_its_libraries():
    pytest.importorskip("torch")
    assert {"torch", "timm", "setuptools"} <= names(["aspect"])
    assert "pyspark" not in names(["aspect"])


def test_libraries_that_the_executors_have_are_left_out():
    assert names(()) - names((), ["Pillow_*", "numba"]) == {"pillow_heif", "numba"}


def test_the_launcher_finds_the_packed_libraries_from_any_folder(tmp_path):
    """Among them distutils, which since Python 3.12 only a .pth file of setuptools supplies."""
    python = python_without_patchspark(tmp_path / "bare")
    with open(tmp_path / "packed.tar.gz", "wb") as stream:
        packing.write_environment(stream, [metadata.distribution("setuptools")], str(python))
    with tarfile.open(tmp_path / "packed.tar.gz", "r:gz") as archive:
        archive.extractall(tmp_path / "an environment", filter="data")
    script = "import patchspark, distutils; print(patchspark.__file__, distutils.__file__)"
    command = ["./an environment/bin/python", "-c", script]
    printed = subprocess.check_output(command, cwd=tmp_path, text=True)
    assert printed.count(str(tmp_path / "an environment" / "site-packages")) == 2


def test_bad_requests_are_refused(cli, tmp_path):
    mine = tmp_path / "mine.tar.gz"
    mine.write_text("mine")
    assert "--overwrite" in cli("pack", "--output", mine).refusal
    assert ".tar.gz" in cli("pack", "--output", tmp_path / "a.tar").refusal
    assert "aspect" in cli("pack", "--output", tmp_path / "a.tar.gz", "--extra=all").refusal
    assert "matches none" in cli("pack", "--output", tmp_path / "a.tgz", "--without=x*y").refusal
    assert list(tmp_path.iterdir()) == [mine] and mine.read_text() == "mine"


def test_a_kernel_compiled_for_one_application_serves_the_next(tmp_path):
    script = (
        "from patchspark.core.search.matches import Matches, merge;"
        "Matches.empty(1, 1).merge(Matches.empty(1, 1));"
        "print(len(merge.stats.cache_hits))"
    )
    settings = {"NUMBA_CACHE_LOCATOR_CLASSES": _CACHE_LOCATORS, "NUMBA_CACHE_DIR": str(tmp_path)}
    hits = []
    for application in (tmp_path / "first", tmp_path / "second"):
        shutil.copytree(packing.package_files()["__init__.py"].parent, application / "patchspark")
        command = [sys.executable, "-c", script]
        hits.append(
            int(subprocess.check_output(command, cwd=application, env=os.environ | settings))
        )
    assert hits == [0, 1]
