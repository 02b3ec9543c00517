import json
import logging
import os
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from patchspark import EngineOptions
from patchspark.cli.main import main

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"  # No test may ask the machine for a role.
logging.getLogger("patchspark.jit").disabled = True  # What is compiled first depends on the cache.

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def folder_cache(tmp_path_factory):
    """Keeps what is remembered about plain folders out of the user's own cache."""
    folder = tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("patchspark.corpus.folder_cache._user_cache", lambda: str(folder))
        yield folder


@pytest.fixture(scope="session")
def shared_data():
    if "PATCHSPARK_DATA" not in os.environ:
        pytest.skip("PATCHSPARK_DATA does not name the folder of public test photos")
    return Path(os.environ["PATCHSPARK_DATA"]).resolve()


@pytest.fixture(scope="session")
def spark():
    """One local session for the whole run, which workflows join and leave running."""
    from patchspark.engines.session import spark_session

    with spark_session(EngineOptions(workers=2), submitted=False) as session:
        yield session


@pytest.fixture(scope="session")
def hdfs(tmp_path_factory):
    """The base hdfs:// URI of a real NameNode and DataNode."""
    from tests.services.hdfs import running_hdfs

    with running_hdfs(tmp_path_factory.mktemp("hdfs")) as uri:
        yield uri


@pytest.fixture(params=["threads", "spark"])
def engine(request):
    if request.param == "spark":
        return request.getfixturevalue("spark")
    return EngineOptions(engine="threads", workers=2)


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def summary(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    @property
    def refusal(self):
        """The one line of a command that turned its input down."""
        assert (self.status, self.out, self.err.count("\n")) == (2, "", 1), self.err
        return self.err


@pytest.fixture
def cli(capsys):
    """Runs a command in this process."""

    def run(*words):
        capsys.readouterr()
        status = main([str(word) for word in words])
        return Outcome(status, *capsys.readouterr())

    return run
