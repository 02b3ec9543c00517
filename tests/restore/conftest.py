import numpy as np
import pytest

import patchspark
from tests.pictures import save
from tests.restore.scenes import SMALL_CASCADE, SMALL_MIXTURE, scene


@pytest.fixture(scope="package")
def corpus(tmp_path_factory):
    root = tmp_path_factory.mktemp("restore")
    for seed in range(100, 108):
        save(scene(seed, 96, 120), root / "photos" / f"{seed}.png")
    patchspark.ingest(root / "photos", corpus=root / "corpus", engine="threads")
    return root / "corpus"


@pytest.fixture(scope="package")
def learn(corpus):
    """Learns a small prior: for upscaling by `factor`, or else for denoising."""

    def run(factor=None, engine="threads", corpus=corpus):
        blank = np.zeros((8, 8), np.uint8)
        if factor is None:
            return patchspark.denoise(
                blank, corpus=corpus, options=SMALL_MIXTURE, engine=engine
            ).prior
        return patchspark.upscale(
            blank, factor=factor, corpus=corpus, options=SMALL_CASCADE, engine=engine
        ).prior

    return run


@pytest.fixture(scope="package")
def doubling(learn):
    return learn(2)


@pytest.fixture(scope="package")
def cleaning(learn):
    return learn()
