import math

import numpy as np
import pytest
from PIL import Image, ImageDraw

from patchspark.core.aspect.augmentation import augmented_view, turned_crop


@pytest.mark.parametrize("size", [(300, 200), (40, 500)])
def test_a_turned_crop_is_as_large_as_fits_inside_the_photo(size):
    white, random = Image.new("L", size, 255), np.random.default_rng(0)
    for angle in np.linspace(-math.pi, math.pi, 17):
        crop = turned_crop(white, 1.5, angle, random)
        assert np.asarray(crop).min() == 255
        assert crop.width == pytest.approx(1.5 * crop.height, abs=1.5)
        assert math.hypot(*crop.size) > min(size) - 2


def test_undoing_the_ratio_of_any_view_makes_a_disc_round_again():
    photo, random = Image.new("RGB", (400, 400)), np.random.default_rng(0)
    ImageDraw.Draw(photo).circle((200, 200), 20, "white")
    errors = []
    for view in (augmented_view(photo, random) for _ in range(60)):
        rows, cols = np.nonzero(np.asarray(view.square.convert("L")) > 60)
        if len(rows) and min(rows.min(), cols.min()) > 0 and max(rows.max(), cols.max()) < 223:
            errors.append(math.log(view.ratio * cols.std() / rows.std()))
    assert len(errors) > 30
    assert np.abs(errors).mean() < 0.02
    assert np.abs(errors).max() < 0.06


def test_a_photo_of_one_pixel_still_gives_views():
    random = np.random.default_rng(0)
    for _ in range(10):
        assert augmented_view(Image.new("RGB", (1, 1)), random).square.size == (224, 224)
