import pytest

import patchspark
from tests.pictures import photo, save

pytest.importorskip("torch", reason="the aspect extra is not installed")

SHAPES = [(48, 64), (64, 48), (48, 72), (60, 60)]


@pytest.fixture(scope="session")
def built_in_model():
    from patchspark.core.aspect.model import Model

    return Model.load()


@pytest.fixture(autouse=True)
def one_built_in_network(built_in_model, monkeypatch):
    """Building it takes longer than most of these tests do."""
    load = built_in_model.load
    monkeypatch.setattr(
        type(built_in_model), "load", lambda folder=None: load(folder) if folder else built_in_model
    )


@pytest.fixture(scope="session")
def made_up_corpus(tmp_path_factory):
    """21 small pictures, in a folder whose name is hard on anything that treats it as a URL."""
    folder = tmp_path_factory.mktemp("aspect") / "a[1] #2 50%20 café"
    for number in range(21):
        save(photo(number, *SHAPES[number % len(SHAPES)]), folder / "photos" / f"{number}.png")
    patchspark.ingest(folder / "photos", corpus=folder / "corpus", engine="threads")
    return folder / "corpus"
