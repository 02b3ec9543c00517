"""The core tests, on the oldest Python and dependencies that we allow, and on the newest."""

import tomllib

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from tests.services import versions
from tests.services.network import ROOT, finish, shared_network

pytestmark = pytest.mark.slow

CORE = [
    "tests/api/test_functions.py::test_each_function_has_an_example_that_runs",
    "tests/cli/test_main.py",
    "tests/corpus/test_archives.py",
    "tests/corpus/test_downloads.py",
    "tests/corpus/test_proxies.py",
    "tests/corpus/test_released.py",
    "tests/corpus/test_url_lists.py",
    "tests/engines/test_engines.py",
    "tests/engines/test_packing.py::test_the_launcher_finds_the_packed_libraries_from_any_folder",
    "tests/imaging",
    "tests/storage/test_hdfs_client.py",
    "tests/storage/test_location.py",
    "tests/workflows/test_search.py",
]
"""Between them, these run every verb that needs no extra, and use every dependency but boto3."""

S3 = "tests/storage/test_on_s3.py"
"""For one environment only, as two would install its server at once."""

S3_REQUESTS = "racing_writers or sent_twice or large_file or first_page or cannot_be_read"
"""What it runs in a pytest of its own, which has no other -k."""

_LIST = "from importlib.metadata import *; [print(d.name, d.version) for d in distributions()]"


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    with shared_network(tmp_path_factory.mktemp("versions")) as network:
        yield network


@pytest.fixture(scope="module")
def runs(network):
    """Side by side, as each keeps about one core busy."""

    def start(environment, files):
        scratch = network.folder / environment.name
        scratch.mkdir()
        command = [environment / "bin" / "python", "-m", "pytest", "-q", "--tb=short"]
        command += ["--basetemp", scratch / "tests", "-p", "no:cacheprovider", "-k", "not aspect"]
        variables = {"NUMBA_CACHE_DIR": scratch, "PYTEST_ADDOPTS": f"-k '{S3_REQUESTS}'"}
        with open(network.folder / f"{environment.name}.log", "w") as log:
            settings = {"env": variables, "stdout": log, "stderr": log}
            return network.start(*command, *(ROOT / tests for tests in files), **settings)

    chosen = {versions.oldest: [*CORE, S3], versions.newest: CORE}
    return {choice: start(choice(), files) for choice, files in chosen.items()}


def test_the_oldest_versions_are_the_stated_floors(network):
    listed = network.check(versions.oldest() / "bin" / "python", "-c", _LIST).splitlines()
    installed = {canonicalize_name(name): Version(v) for name, v in map(str.split, listed)}
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    floors = {
        required.name: Version(bound.version)
        for required in map(Requirement, project["dependencies"])
        for bound in required.specifier
        if bound.operator == ">="
    }
    assert len(floors) == len(project["dependencies"])
    assert {name: installed[name] for name in floors} == floors


@pytest.mark.parametrize("choice", [versions.oldest, versions.newest])
def test_the_core_tests_pass(network, runs, choice):
    assert finish(runs[choice]).returncode == 0, network.log(choice().name)[-20000:]
