import math

import pytest

from patchspark import AspectPrior, InputError
from patchspark.core.aspect.decision import Frame, decide, pooled
from patchspark.core.aspect.posterior import Reading

STANDARD, WIDE = Frame(640, 480), Frame(1280, 720)


def seen(ratio, half_width=0.12):
    return Reading(math.log(ratio), half_width)


@pytest.mark.parametrize(
    ("frame", "looks_like", "ratio"),
    [
        (STANDARD, 1.7, 16 / 9),
        (WIDE, 1.38, 4 / 3),
        (Frame(500, 500), 1.3, 4 / 3),
        (Frame(500, 500), 0.65, 2 / 3),
        (Frame(720, 576), 1.7, 16 / 9),
        (Frame(720, 576), 1.33, 4 / 3),
        (Frame(400, 490), 1.21, 490 / 400),
        (Frame(900, 400), 1.5, 3 / 2),
        (Frame(640, 480, pixel_ratio=0.5), 1.3, 4 / 3),
    ],
)
def test_a_squash_that_happens_is_undone_exactly(frame, looks_like, ratio):
    decision = decide(seen(looks_like), frame, "camera")
    assert decision.changes
    assert decision.prediction.ratio == pytest.approx(ratio)


def test_the_present_shape_is_evidence():
    """The same stretch is a known squash in a 4:3 frame, and more likely an error at 3:2."""
    assert decide(seen(4 / 3 * 1.24), STANDARD, "camera").changes
    assert not decide(seen(3 / 2 * 1.24), Frame(600, 400), "camera").changes


def test_a_network_in_doubt_changes_nothing():
    assert not decide(seen(16 / 9, half_width=0.5), STANDARD, "camera").changes


@pytest.mark.parametrize("ratios", ["camera", "4:3,16:9", "2.35"])
@pytest.mark.parametrize("frame", [STANDARD, WIDE, Frame(333, 500), Frame(431, 399)])
def test_the_answer_never_contradicts_the_decision(frame, ratios):
    for step in range(-30, 31):
        decision = decide(seen(math.exp(step / 20)), frame, ratios)
        ratio, low, high = decision.prediction
        assert low <= ratio <= high
        assert decision.changes == (ratio != frame.ratio)
        assert 0.39 < ratio < 2.51


def test_a_list_gives_the_only_candidates_but_spares_a_photo_that_is_plainly_sound():
    assert decide(seen(1.5), Frame(500, 500), "4:3, 2.35").prediction.ratio == pytest.approx(4 / 3)
    assert decide(seen(1.38), Frame(720, 480), "4:3,16:9").prediction.ratio == pytest.approx(4 / 3)
    assert not decide(seen(0.75), Frame(300, 400), "4:3,16:9").changes
    assert not decide(seen(1.7), STANDARD, "4:3").changes


@pytest.mark.parametrize("ratios", ["", "wide", "4:3,", "4:0", "0", "-4:3", "100:1", "nan"])
def test_a_bad_list_is_refused(ratios):
    with pytest.raises(InputError, match="ratios"):
        AspectPrior(ratios=ratios)


def test_frames_in_doubt_are_sure_together_and_a_title_card_does_not_sway_them():
    frames = [seen(ratio, 0.2) for ratio in (1.5, 1.9, 1.55, 2.0, 1.7, 1.45, 1.85, 1.65, 1.75)]
    assert not any(decide(frame, STANDARD, "camera").changes for frame in frames[:3:2])
    decision = decide(pooled([*frames, seen(0.5, 0.2)]), STANDARD, "camera")
    assert decision.squashed > 0.8
    assert decision.prediction.ratio == 16 / 9


def test_ten_copies_of_a_frame_are_no_surer_than_one():
    assert pooled([seen(1.6)] * 10) == pytest.approx(seen(1.6))
