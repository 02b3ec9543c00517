import pytest

from tests.corpus.stock import ingest, photos
from tests.services.web import running_site


@pytest.fixture
def corpus(tmp_path):
    return tmp_path / "corpus"


@pytest.fixture
def site():
    with running_site() as running:
        yield running


@pytest.fixture
def small_rounds(monkeypatch):
    """Starts at one item per task, so that a few photos take several commits."""
    monkeypatch.setattr("patchspark.corpus.ingestion.schedule.FIRST_BATCH_BYTES", 1)


@pytest.fixture
def stocked(tmp_path, corpus):
    """Photos 0 to 3 in version 1, and 4 to 7 in version 2."""
    ingest(photos(tmp_path / "first", range(4)), corpus)
    ingest(photos(tmp_path / "second", range(4, 8)), corpus)
    return corpus
