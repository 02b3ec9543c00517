import numpy as np
import pytest
from scipy.optimize import curve_fit

from patchspark.core.study.caveats import fit_caveats
from patchspark.core.study.fitting import Curve, Measurement, checked_fit, fit_law
from patchspark.core.study.model import PAPER

PATCHES = np.logspace(6, 12, 7)


def law(patches, a, b):
    return 1 - 1 / (a * np.log(patches) + b)


def curve(qualities):
    patches = PATCHES[: len(qualities)]
    return Curve(patches / 1e6, patches, np.array(qualities), np.zeros(len(qualities)))


@pytest.mark.parametrize("known", PAPER.fits)
def test_the_fit_recovers_known_constants_from_noisy_data(known):
    noise = np.random.default_rng(known.patch_size).normal(0, 3e-4, len(PATCHES))
    qualities = law(PATCHES, known.a, known.b) + noise
    found = fit_law(PATCHES, qualities)
    assert (found.a, found.b) == pytest.approx((known.a, known.b), rel=0.05)
    least_squares = curve_fit(law, PATCHES, qualities, (known.a, known.b))[0]
    assert (found.a, found.b) == pytest.approx(least_squares, rel=1e-4)


def test_the_check_predicts_the_largest_tier_without_seeing_it():
    qualities = law(PATCHES[:4], 0.788, -5.609)
    assert not list(fit_caveats(checked_fit(curve(qualities), 8)))
    qualities[-1] -= 0.02
    fit = checked_fit(curve(qualities), 8)
    assert fit.held_out_error == pytest.approx(0.02, abs=1e-6)
    assert "poor" in next(fit_caveats(fit)) and "0.020 too high" in next(fit_caveats(fit))


@pytest.mark.parametrize("qualities", [[1, 1, 1], [0.9, 0.8, 0.7], [0.5, 0.5, 0.5]])
def test_quality_that_does_not_rise_is_said_to_break_the_law(qualities):
    assert "does not hold" in next(fit_caveats(checked_fit(curve(qualities), 6)))


def test_a_curve_averages_over_queries_and_spreads_over_seeds():
    rows = [
        Measurement(query, 6, 1, patches, 30, ssim, 20, 0.5, seed)
        for query, patches, ssim, seed in [
            ("a", 100, 0.6, 0),
            ("b", 100, 0.8, 0),
            ("a", 400, 0.8, 1),
            ("b", 400, 1.0, 1),
            ("a", 0, 0.5, 2),
        ]
    ]
    found = Curve.of(rows, 6)
    assert [*found.patches, *found.means, *found.deviations] == pytest.approx([200, 0.8, 0.02**0.5])
