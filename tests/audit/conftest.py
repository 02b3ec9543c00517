import pytest

from tests.audit.forgery import corpus_of
from tests.pictures import photo


@pytest.fixture(scope="module")
def sources():
    return {f"source-{seed}.png": photo(seed, 200, 260) for seed in range(8)}


@pytest.fixture(scope="module")
def corpus(sources, tmp_path_factory):
    return corpus_of(sources, tmp_path_factory.mktemp("tracing"))
