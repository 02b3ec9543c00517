import pytest

import patchspark
from tests.pictures import photo, save
from tests.search.reference import screenshot


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """Eight photos, two screenshots that tie with each other, and an image below any patch size."""
    folder = tmp_path_factory.mktemp("photos")
    for seed in range(8):
        save(photo(seed, 40 + 3 * seed, 70 - 2 * seed), folder / f"photo-{seed}.png")
    for seed in range(2):
        save(screenshot(seed), folder / f"screen-{seed}.png")
    save(photo(0, 1, 1), folder / "dot.png")
    return folder


@pytest.fixture(scope="module")
def corpus(tmp_path_factory, photos):
    location = tmp_path_factory.mktemp("store") / "corpus"
    patchspark.ingest(photos, corpus=location, engine="threads")
    return location


@pytest.fixture
def query(tmp_path):
    pixels = photo(99)
    pixels[:, :26] = 255
    return save(pixels, tmp_path / "query.png")
