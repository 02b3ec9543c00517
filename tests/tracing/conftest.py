import pytest

from tests.pictures import photo
from tests.tracing.forgery import corpus_of


@pytest.fixture(scope="module")
def sources():
    return {f"source-{seed}.png": photo(seed, 200, 260) for seed in range(8)}


@pytest.fixture(scope="module")
def corpus(sources, tmp_path_factory):
    return corpus_of(sources, tmp_path_factory.mktemp("tracing"))
