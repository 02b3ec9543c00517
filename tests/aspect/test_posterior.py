import math

import numpy as np
import pytest
from scipy import stats

from patchspark.core.aspect.posterior import (
    CAMERA_SHAPES,
    Calibration,
    Reading,
    fit_camera_share,
    fit_gain,
    predict,
)


def test_any_keeps_the_estimate_and_camera_moves_it_to_a_near_shape():
    assert predict(Reading(math.log(1.28), 0.15), "any") == pytest.approx(
        1.28 * np.exp([0, -0.15, 0.15])
    )
    assert predict(Reading(math.log(1.28), 0.15), "camera").ratio == 4 / 3
    assert predict(Reading(math.log(0.64), 0.1), "camera").ratio == 2 / 3


def test_a_sure_estimate_overrules_the_camera_shapes():
    assert predict(Reading(math.log(1.15), 0.02), "camera").ratio == pytest.approx(1.15, abs=0.005)


def test_calibrated_intervals_hold_nine_times_in_ten():
    random = np.random.default_rng(0)
    spreads = random.uniform(0.5, 2, 4000)
    errors = 0.05 * spreads * stats.t(5).rvs(4000, random_state=random)
    calibration = Calibration.fit(list(np.abs(errors / spreads)[:2000]))
    shares = np.array(list(CAMERA_SHAPES.values()))
    truths = random.choice(list(CAMERA_SHAPES), 2000, p=shares / shares.sum())
    cropped = random.random(2000) > shares.sum()
    truths[cropped] = np.exp(random.normal(0.12, 0.35, cropped.sum()))

    readings = list(map(calibration.reading, np.log(truths) + errors[2000:], spreads[2000:]))
    share = fit_camera_share(np.log(truths[:600]), readings[:600])

    def coverage(ratios):
        intervals = np.array([predict(reading, ratios, share) for reading in readings[600:]])
        return np.mean((intervals[:, 1] <= truths[600:]) & (truths[600:] <= intervals[:, 2]))

    assert share < 0.9
    assert [coverage("any"), coverage("camera")] == pytest.approx([0.9, 0.9], abs=0.025)


def test_a_network_that_leans_toward_square_is_allowed_for():
    truths = np.linspace(-0.7, 0.7, 100)
    gain = fit_gain(truths, 0.7 * truths)
    assert gain == pytest.approx(0.7)
    assert predict(Reading(0.7 * math.log(1.5), 0.05, gain), "camera").ratio == 1.5
    assert fit_gain(truths[:3], 0.7 * truths[:3]) == 1


def test_too_few_held_out_views_give_a_wide_interval():
    assert Calibration.fit([0.01] * 8).half_width(1) > 0.5
    assert Calibration.fit([0.01] * 9).half_width(1) == 0.01


@pytest.mark.parametrize("log_ratio", [-4, -0.7, 0, 0.29, 0.8, 4])
@pytest.mark.parametrize("half_width", [0.003, 0.1, 3])
@pytest.mark.parametrize("ratios", ["camera", "any", "4:3,16:9"])
def test_the_ratio_lies_in_its_interval(log_ratio, half_width, ratios):
    ratio, low, high = predict(Reading(log_ratio, half_width), ratios)
    assert 0 < low <= ratio <= high < math.inf
