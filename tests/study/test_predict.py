import json
import math
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from patchspark import InputError, predict

MODEL = Path(__file__).parents[1] / "fixtures" / "study-model-1.json"


@pytest.mark.parametrize(
    ("size", "at_a_million", "at_a_trillion"),
    # From the constants under Figure 10 of Arietta and Lawrence (2011).
    [(4, 0.940, 0.988), (6, 0.884, 0.965), (8, 0.811, 0.938), (10, 0.758, 0.910)],
)
def test_the_default_model_is_the_papers(cli, size, at_a_million, at_a_trillion):
    for patches, quality in (("1e6", at_a_million), ("1e12", at_a_trillion)):
        summary = cli("predict", "--patch-size", size, "--patches", patches, "--json").summary
        assert round(summary["quality"], 3) == quality
        assert (summary["images"], summary["notices"]) == (float(patches) / 1e6, [])


@given(st.integers(2, 32) | st.floats(2, 32), st.floats(6, 60))
def test_the_three_directions_invert_each_other(size, digits):
    patches = 10**digits
    quality = predict(patch_size=size, patches=patches).quality
    assert predict(patch_size=size, quality=quality).patches == pytest.approx(patches, rel=1e-6)
    found = predict(patches=patches, quality=quality)
    assert found.patch_size == pytest.approx(size, rel=1e-6)


def test_quality_falls_smoothly_between_the_measured_sizes():
    qualities = [predict(patch_size=n / 10, patches=1e9).quality for n in range(40, 101)]
    assert all(0 < a - b < 0.003 for a, b in pairwise(qualities))


def test_the_size_is_the_largest_that_reaches_the_quality(cli):
    assert "so at most 7x7" in cli("predict", "--images", "1e6", "--quality", 0.95).out
    reached = [predict(patch_size=size, patches=1e12).quality for size in (7, 8)]
    assert reached[0] > 0.95 > reached[1]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--patch-size 6 --quality 1", "infinitely many patches"),
        ("--patch-size 6 --quality 95", "above 0 and below 1"),
        ("--patch-size 6 --quality nan", "finite"),
        ("--patch-size 4 --patches 30000", "below the law's pole"),
        ("--patches 100 --quality 0.9", "below the law's pole"),
        ("--patch-size 10 --quality 0.99999", "past any number"),
        ("--patches 1e6 --quality 0.9999", "at no patch size"),
        ("--patches 1e12 --quality 0.1", "at every patch size"),
        ("--patch-size 6", "exactly two"),
        ("--patch-size 6 --patches 1e9 --quality 0.9", "exactly two"),
        ("--patch-size 6 --patches 1e9 --images 5", "give one"),
        ("--patch-size 6 --patches 1e9 --model missing.json", "cannot read"),
    ],
)
def test_a_question_with_no_answer_is_refused_with_the_reason(cli, words, cause):
    assert cause in cli("predict", *words.split()).refusal


def test_extrapolation_is_said_plainly(cli):
    assert "far extrapolation" in cli("predict", "--patch-size", 10, "--quality", 0.98).err
    assert "only patch sizes 4 to 10" in predict(patch_size=16, patches=1e9).notices[0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_model_of_the_first_format_is_read_however_it_was_saved(tmp_path, encoding):
    (tmp_path / "model.json").write_text(MODEL.read_text(), encoding, newline="\r\n")
    fit = json.loads(MODEL.read_text())["fits"][0]
    found = predict(patch_size=fit["patch_size"], patches=1e5, model=tmp_path)
    assert found.quality == pytest.approx(1 - 1 / (fit["a"] * math.log(1e5) + fit["b"]))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda model: model.update(patchspark_model=2), "format 2, from a newer patchspark"),
        (lambda model: model.pop("patchspark_model"), "give a study's model.json"),
        (lambda model: model.update(fits=[]), "'fits' must list"),
        (lambda model: model["fits"][0].pop("b"), "'b' must be a number, and is missing"),
        (lambda model: model["fits"][0].update(a=math.nan), "'a' must be a number, not NaN"),
        (lambda model: model["fits"].append(model["fits"][0]), "twice"),
        (lambda model: model["fits"][0].update(a=0), "does not rise"),
        (lambda model: model["fits"].pop(0), "measured only 8x8"),
    ],
)
def test_a_model_that_cannot_answer_is_refused(tmp_path, change, cause):
    model = json.loads(MODEL.read_text())
    change(model)
    (tmp_path / "model.json").write_text(json.dumps(model))
    with pytest.raises(InputError, match=cause):
        predict(patch_size=4, quality=0.9, model=tmp_path / "model.json")


def test_predict_loads_neither_numpy_nor_spark():
    words = ["predict", "--patch-size", "4", "--patches", "1e9", "--model", str(MODEL)]
    program = (
        f"import sys; from patchspark.cli.main import main; assert main({words!r}) == 0;"
        "assert not {'numpy', 'pyarrow', 'pyspark'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
