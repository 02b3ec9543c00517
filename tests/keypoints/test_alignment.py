"""Fitting transforms to matches, and laying one picture over another."""

import numpy as np
import pytest
from PIL import Image, ImageOps
from pytest import approx
from skimage import data

from patchspark.core.keypoints.agreement import compare
from patchspark.core.keypoints.geometry import apply, corners, fit, implied, pose, stretch
from patchspark.core.keypoints.overlay import align
from patchspark.core.keypoints.sampling import octaves_of

CAT = Image.fromarray(data.chelsea()).convert("L")


def octaves(image):
    return octaves_of(np.asarray(image))


@pytest.mark.parametrize(
    ("linear", "squash"),
    [
        ([[0.6, -0.8], [0.8, 0.6]], False),
        ([[0, 2], [2, 0]], False),
        ([[0.5, 0.1], [0, 1.2]], True),
    ],
)
def test_a_transform_is_found_among_as_many_wrong_matches(linear, squash):
    random = np.random.default_rng(0)
    matrix = np.column_stack([linear, (30, -12)])
    first = random.uniform(0, 300, (40, 2))
    second = apply(matrix, first) + random.normal(0, 0.3, first.shape)
    second[::2] = random.uniform(0, 300, (20, 2))
    found = fit(first, second, 2, squash=squash)
    assert found.inliers.tolist() == [False, True] * 20
    assert apply(found.matrix, first) == approx(apply(matrix, first), abs=0.7)


def test_matches_at_one_point_fix_nothing():
    assert fit(np.ones((5, 2)), np.ones((5, 2)), 2) is None
    assert fit(np.ones((0, 2)), np.ones((0, 2)), 2) is None


@pytest.mark.parametrize("flipped", [False, True])
def test_a_pose_is_a_mirror_and_then_a_turn_as_pillow_makes_them(flipped):
    dots = np.zeros((201, 201), np.uint8)
    dots[60, 120], dots[130, 140], dots[100, 50] = 1, 2, 3
    image = Image.fromarray(dots)
    turned = np.asarray((ImageOps.mirror(image) if flipped else image).rotate(30))
    first, second = ([np.argwhere(x == n)[0] for n in (1, 2, 3)] for x in (dots, turned))
    assert pose(fit(first, second, 3).matrix) == (approx(1, abs=0.02), approx(30, abs=1), flipped)


@pytest.mark.parametrize("flipped", [False, True])
def test_one_match_takes_its_centre_and_direction_to_its_partners(flipped):
    first = np.array([[10.0, 20]]), np.array([2.0]), np.array([0.3])
    second = np.array([[70.0, 5]]), np.array([6.0]), np.array([2.0])
    [matrix] = implied(first, second, np.array([flipped]))
    ahead = first[0] + (np.sin(0.3), np.cos(0.3))
    assert apply(matrix, ahead) == approx(second[0] + 3 * np.array([np.sin(2), np.cos(2)]))
    assert pose(matrix).flipped == flipped


@pytest.mark.parametrize("size", [(32, 32), (200, 200), (600, 400)])
def test_a_squashed_and_toned_copy_aligns_from_a_rough_start_and_agrees(size):
    first = octaves(CAT)
    second = octaves(CAT.resize(size).point(lambda level: 255 * (level / 255) ** 0.6))
    true = stretch(first.shape, second.shape)
    overlay = align(first, second, true * (1.02, 0.98, 1) + (0, 0.005, 0.02 * size[0]))
    ends = corners(first.box)
    assert apply(overlay.matrix, ends) == approx(apply(true, ends), abs=size[0] / 150)
    comparison = compare(overlay, 64)
    assert comparison.agree.mean() > 0.7
    assert comparison.disagree.mean() < 0.01


def test_only_the_part_that_was_replaced_disagrees():
    edited = CAT.copy()
    edited.paste(Image.fromarray(data.gravel()[:150, :225]))
    comparison = compare(align(octaves(CAT), octaves(edited), np.eye(2, 3)), 96)
    rows, cols = np.array(comparison.disagree.shape) // 2
    assert comparison.disagree[:rows, :cols].mean() > 0.9
    assert comparison.disagree[rows + 4 :].mean() < 0.01
