import pickle

import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import gaussian_filter
from scipy.spatial.distance import cdist

from patchspark.core.keypoints.blobs import blurred
from patchspark.core.keypoints.describe import LENGTH, Detection, describe, quantised
from patchspark.core.keypoints.index import Index
from tests.pictures import photo

FEW = Detection(steps=3, across_scales=True, most=100)
LUMA = photo(1, 160, 192)[..., 1]


def test_the_blur_is_gaussian():
    expected = gaussian_filter(LUMA.astype(float), np.sqrt(2**2 - 0.5**2), mode="nearest")
    assert blurred(LUMA.astype(np.float32), 2.0) == pytest.approx(expected, abs=0.2)


@pytest.mark.parametrize("sigma", [2.5, 4, 7])
def test_a_spot_is_found_at_its_place_and_size(sigma):
    rows, cols = np.indices((128, 128)) + 0.5
    spot = 200 * np.exp(-((rows - 60.3) ** 2 + (cols - 70.8) ** 2) / (2 * sigma**2))
    found = describe(spot, FEW)
    firmest = found.firmness.argmax()
    assert found.centres[firmest] == pytest.approx((60.3, 70.8), abs=0.2)
    assert 1.6 * found.sizes[firmest] == pytest.approx(sigma, rel=0.12)


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("degrees", [0, 37, 90, 200])
def test_vectors_match_under_any_turn_or_flip(degrees, mirrored):
    source = Image.fromarray(LUMA[:, ::-1] if mirrored else LUMA)
    turned = np.asarray(source.rotate(degrees, Image.Resampling.BICUBIC, expand=True)) * 0.6 + 40
    first, second = describe(LUMA, FEW), describe(turned, FEW)
    distances = cdist(first.vectors, second.vectors, "sqeuclidean") / LENGTH**2
    close = distances.min(axis=1) < 0.2
    first, second = first[close], second[distances.argmin(axis=1)[close]]
    down, across = (first.centres - np.divide(LUMA.shape, 2)).T
    expected = ((-across if mirrored else across) + 1j * down) * np.exp(-1j * np.radians(degrees))
    down, across = (second.centres - np.divide(turned.shape, 2)).T
    right = np.abs(across + 1j * down - expected) < 2
    assert right.sum() > 30 and right.mean() > 0.9
    assert ((first.flipped != second.flipped)[right] == mirrored).all()


@pytest.mark.parametrize("shape", [(1, 1), (3, 500), (64, 64)])
def test_a_flat_picture_has_no_keypoints(shape):
    assert len(describe(np.full(shape, 90, np.uint8), Detection(twins=True))) == 0


def test_the_index_finds_what_brute_force_does():
    random = np.random.default_rng(0)
    points = random.normal(size=(5000, 32))
    stored, asked = quantised(points), quantised(points[:300] + random.normal(0, 0.2, (300, 32)))
    rows, distances = pickle.loads(pickle.dumps(Index(stored))).nearest(asked, 3)
    exact = cdist(asked, stored, "sqeuclidean") / LENGTH**2
    assert (rows[:, 0] == exact.argmin(axis=1)).mean() > 0.95
    assert distances == pytest.approx(np.take_along_axis(exact, rows, axis=1), rel=1e-5)
    assert (np.diff(distances) >= 0).all()


def test_a_vector_is_found_in_a_crowded_bucket():
    points = np.random.default_rng(0).normal(size=(3000, 32))
    points[:, :16] = np.abs(points[:, :16])
    rows, distances = Index(quantised(points)).nearest(quantised(points), 1)
    assert (rows[:, 0] == np.arange(3000)).all() and not distances.any()


def test_an_empty_index_finds_nothing():
    rows, distances = Index(np.empty((0, 32), np.int8)).nearest(np.ones((2, 32), np.int8), 2)
    assert (rows == -1).all() and np.isinf(distances).all()
