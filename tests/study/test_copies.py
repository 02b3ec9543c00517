import io
from itertools import combinations

import numpy as np
import pytest
from PIL import Image

from patchspark.core.study.copies import Thumbnails, similarity
from tests.pictures import photo


def recoded(image):
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=50)
    return Image.open(buffer)


COPIES = {
    "another format": recoded,
    "resized": lambda image: image.resize((image.width * 3 // 5, image.height * 3 // 5)),
    "cropped": lambda image: image.crop((53, 31, 190, 140)),
    "burst": lambda image: recoded(image.rotate(1, translate=(9, -5)).point(lambda v: v * 0.9)),
}


@pytest.mark.parametrize("change", COPIES)
def test_a_near_copy_is_recognised_either_way_round(change):
    original = photo(1, 200, 300)
    pair = Thumbnails(original), Thumbnails(np.asarray(COPIES[change](Image.fromarray(original))))
    assert similarity(*pair) > 0.5
    assert similarity(*pair) == pytest.approx(similarity(*pair[::-1]), abs=1e-4)


def test_unrelated_flat_and_tiny_pictures_are_not_copies():
    shapes = [(200, 300), (300, 200), (48, 64), (16, 16), (8, 8), (1, 1), (2, 900)] * 3
    pictures = [photo(seed, *shape) for seed, shape in enumerate(shapes)]
    pictures += [np.full((50, 50, 3), grey, np.uint8) for grey in (0, 128)]
    assert not any(similarity(*pair) for pair in combinations(map(Thumbnails, pictures), 2))


def test_real_photos_are_not_copies_of_each_other(shared_data):
    files = sorted((shared_data / "bsds500" / "val").glob("*.jpg"))[:30]
    thumbnails = [Thumbnails(np.asarray(Image.open(file))) for file in files]
    assert len(thumbnails) == 30
    assert not any(similarity(*pair) for pair in combinations(thumbnails, 2))
