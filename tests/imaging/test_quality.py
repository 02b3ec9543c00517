import pytest
from skimage.metrics import structural_similarity

from patchspark.imaging.quality import ssim
from tests.pictures import photo


@pytest.mark.parametrize("height", [7, 134, 135, 300])
def test_ssim_in_strips_equals_that_of_the_whole(height):
    first = photo(1, height, 20) / 255
    second = (first + photo(2, height, 20) / 255) / 2
    whole = structural_similarity(first, second, channel_axis=2, data_range=1)
    assert ssim(first, second) == pytest.approx(whole, abs=1e-9)
